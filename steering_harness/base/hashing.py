"""Content hashes, for cache keys, random streams and provenance."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import xxhash


def digest(*parts: object) -> str:
    """SHA-256 of JSON-like values, whatever the order of their mappings."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_plain).encode()).hexdigest()


def _plain(value: object) -> object:
    # Printing a long array leaves its middle out.
    return value.tolist() if hasattr(value, "tolist") else str(value)


def seed_from(*parts: object) -> int:
    return int(digest(*parts)[:16], 16)


def files_digest(paths: Iterable[Path]) -> str:
    """A hash of the files' names and contents, fast enough for weights."""
    hasher = xxhash.xxh3_128()
    for path in sorted(paths):
        hasher.update(f"{path.name}:{path.stat().st_size}:".encode())
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                hasher.update(block)
    return hasher.hexdigest()
