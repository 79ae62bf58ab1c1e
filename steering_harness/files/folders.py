"""Output folders and files."""

import os
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from steering_harness.errors import InputError, RunFailed


def make_writable(folder: Path, contents: str) -> None:
    """Done before the work, so that a folder that cannot be written stops it at once."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write {contents} in {folder}: {error.strerror}") from error


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    """The file appears only once all of it is there."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunFailed(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
