"""A content-addressed store of finished work, which is also how an interrupted run resumes."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from steering_harness.errors import InputError, RunFailed


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steer-eval"


class Cache:
    """Bytes by key, in SQLite. With no directory, nothing outlives the object."""

    def __init__(self, directory: Path | None = None) -> None:
        self._location = directory / "cache.sqlite" if directory else ":memory:"
        with self._explained():
            if directory:
                directory.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(self._location, timeout=120)
            self._db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        query = "SELECT key, value FROM entries WHERE key = ?"
        with self._explained():
            return dict(row for key in keys for row in self._db.execute(query, (key,)))

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._explained(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise RunFailed(
                    f"the disk of {self._location} is full. Free some, and the run resumes"
                ) from error
            raise InputError(
                f"cannot use the cache {self._location}: {error}. Remove it, or use --cache_dir or --no_cache"
            ) from error
