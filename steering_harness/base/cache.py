"""A content-addressed store of finished work, which is also how an interrupted run resumes."""

import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

import xxhash

from steering_harness.base.cache_files import make_private, other_files, own_file
from steering_harness.base.errors import InputError, RunFailed
from steering_harness.base.progress import notify

Result = TypeVar("Result")

_SEAL_BYTES = 8
_DAMAGED = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
_STORE = "INSERT OR REPLACE INTO entries VALUES (?, ?)"


class Cache:
    """Bytes by key, in SQLite. With no directory, nothing outlives the object.

    SQLite does not notice a changed byte in a value, so each ends with a checksum. One that fails is a miss.
    """

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory
        self._file: Path | None = None
        with self._explained():
            self._file = own_file(directory) if directory else None
            self._connect()
        self._attempt(self._create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        wanted = list(keys)
        found = self._attempt(lambda: dict(_looked_up(self._db, wanted)))
        for file in other_files(self._file) if self._file and len(found) < len(wanted) else ():
            found |= _found_elsewhere(file, [key for key in wanted if key not in found])
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        def write() -> None:
            with self._db:
                self._db.executemany(_STORE, ((k, v + _seal(k.encode(), v)) for k, v in entries.items()))

        self._attempt(write)

    def _connect(self) -> None:
        if self._file:
            make_private(self._file)
        self._db = sqlite3.connect(self._file or ":memory:", timeout=120)
        self._opened = self._inode()

    def _inode(self) -> int | None:
        return self._file.stat().st_ino if self._file and self._file.exists() else None

    def _create(self) -> None:
        self._db.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL)")

    def _attempt(self, action: Callable[[], Result]) -> Result:
        with self._explained():
            try:
                return action()
            except sqlite3.DatabaseError as error:
                if self._inode() != self._opened:
                    # Another run has set it aside, or its owner has removed it.
                    self._reopen()
                elif _code(error) & 0xFF in _DAMAGED:
                    self._set_aside()
                else:
                    raise
            return action()

    def _reopen(self) -> None:
        self._db.close()
        self._connect()
        self._create()

    def _set_aside(self) -> None:
        assert self._file is not None
        self._db.close()
        damaged = self._file.replace(self._file.with_name(f"damaged_{uuid.uuid4().hex[:8]}.sqlite"))
        self._reopen()
        notify(f"The cache was damaged, so a new one is started. The old file is now {damaged}")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE):
                raise RunFailed(
                    f"cannot write {self._file}: {error}. Free some disk space, and the run resumes"
                ) from error
            raise InputError(
                f"cannot use the cache {self._file or self.directory}: {error}. "
                "Remove it, or use --cache_dir or --no_cache"
            ) from error


def _looked_up(db: sqlite3.Connection, keys: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    for key in keys:
        for (sealed,) in db.execute("SELECT CAST(value AS BLOB) FROM entries WHERE key = ?", (key,)):
            if _is_whole(key.encode(), sealed):
                yield key, sealed[:-_SEAL_BYTES]


def _found_elsewhere(file: Path, keys: Iterable[str]) -> dict[str, bytes]:
    """Its machine may be writing to it. A torn read then fails, or fails the checksum, and is a miss."""
    found: dict[str, bytes] = {}
    address = f"{file.absolute().as_uri()}?mode=ro&immutable=1"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as db:
        found.update(_looked_up(db, keys))
    return found


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0)


def _seal(key: bytes, value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(value, seed=xxhash.xxh3_64_intdigest(key))


def _is_whole(key: bytes, sealed: bytes | None) -> bool:
    return bool(sealed and _seal(key, sealed[:-_SEAL_BYTES]) == sealed[-_SEAL_BYTES:])
