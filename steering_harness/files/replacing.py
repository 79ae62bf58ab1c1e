"""Files with fixed names, which replace only what steer-eval wrote and nobody has changed since."""

from collections.abc import Callable, Mapping
from pathlib import Path

import xxhash
from pydantic import TypeAdapter, ValidationError

from steering_harness.base.errors import InputError
from steering_harness.base.folders import make_writable, write_whole

_Hashes = dict[str, list[str]]
_LISTING = TypeAdapter(_Hashes)


class OwnFiles:
    """What one command has written in a folder. A hidden file there lists it, with hashes."""

    def __init__(self, folder: Path, command: str, recognises: Callable[[str, bytes], bool]) -> None:
        """`recognises` tells the command's files by name and content, where the list is missing."""
        self._folder, self._command, self._recognises = folder, command, recognises
        self._listing = folder / f".steer-eval-{command}"
        try:
            self._hashes: _Hashes | None = _LISTING.validate_json(self._listing.read_bytes())
        except (OSError, ValidationError):
            self._hashes = None

    def write(self, files: Mapping[str, bytes]) -> None:
        """All of them, or none if another file is in the way."""
        for name, content in files.items():
            path = self._folder / name
            if path.exists() and not self._is_own(name) and _content(path) != content:
                raise InputError(
                    f"{path} is not from steer-eval's {self._command}, or was changed since: "
                    "move it, or choose another --output_path"
                )
        for folder in sorted({self._folder, *((self._folder / name).parent for name in files)}):
            make_writable(folder, f"the {self._command}")
        new = {name: [_hash(content)] for name, content in files.items()}
        old = self._hashes or {}
        if self._hashes is not None:
            # Stopped halfway, the folder holds files of both kinds.
            self._list(old | {name: [*old.get(name, []), *own] for name, own in new.items()})
        for name, content in files.items():
            write_whole(self._folder / name, [content])
        self._list(old | new)

    def _list(self, hashes: _Hashes) -> None:
        write_whole(self._listing, [_LISTING.dump_json(dict(sorted(hashes.items())), indent=1)])
        self._hashes = hashes

    def found(self, *patterns: str) -> set[str]:
        paths = (path for pattern in patterns for path in self._folder.glob(pattern))
        return set(filter(self._is_own, (path.relative_to(self._folder).as_posix() for path in paths)))

    def remove(self, names: set[str]) -> None:
        for name in names:
            (self._folder / name).unlink()
        if names and self._hashes:
            self._list({name: own for name, own in self._hashes.items() if name not in names})

    def _is_own(self, name: str) -> bool:
        if (content := _content(self._folder / name)) is None:
            return False
        if self._hashes is None or name not in self._hashes:
            return self._recognises(name, content)
        return _hash(content) in self._hashes[name]


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def _hash(content: bytes) -> str:
    # Git may change the ends of lines.
    return xxhash.xxh3_128_hexdigest(content.replace(b"\r\n", b"\n"))
