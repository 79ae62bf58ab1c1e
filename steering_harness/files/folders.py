"""Output folders."""

import tempfile
from pathlib import Path

from steering_harness.errors import InputError


def make_writable(folder: Path, contents: str) -> None:
    """Done before the work, so that a folder that cannot be written stops it at once."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write {contents} in {folder}: {error.strerror}") from error
