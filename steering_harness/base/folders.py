"""Output folders and files."""

import os
import re
import socket
import tempfile
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from steering_harness.base.errors import InputError, RunFailed

PRIVATE = 0o600

_PARTIAL = re.compile(r"\.[0-9a-f]{32}(?:\.(?P<process>\d+)@(?P<host>.+))?\.partial")
_ABANDONED_AFTER_SECONDS = 3600


def host_name() -> str:
    """Fit for a file's name."""
    return re.sub(r"[^\w.-]", "_", socket.gethostname())


def make_writable(folder: Path, contents: str) -> None:
    """Done before the work, so that a folder that cannot be written stops it at once."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write {contents} in {folder}: {error.strerror}") from error
    for path in folder.glob(".*.partial"):
        # It may be gone by now, or be another user's.
        with suppress(OSError):
            if _is_abandoned(path):
                path.unlink()


def _is_abandoned(path: Path) -> bool:
    """Whether a killed run left it. On another machine, or if its process id is reused, its age tells."""
    if not (name := _PARTIAL.fullmatch(path.name)):
        return False
    if name["host"] == host_name() and not psutil.pid_exists(int(name["process"])):
        return True
    return time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS


def write_whole(path: Path, parts: Iterable[bytes], is_private: bool = False) -> None:
    """The file appears only once all of it is there. A private one is never readable by other users."""
    partial = path.with_name(f".{uuid.uuid4().hex}.{os.getpid()}@{host_name()}.partial")
    try:
        partial.touch(PRIVATE if is_private else 0o666, exist_ok=False)
        with partial.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunFailed(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)
