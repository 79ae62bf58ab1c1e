"""Reading a user's text file."""

from pathlib import Path

from steering_harness.base.errors import InputError


def check_size(path: Path, max_megabytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > max_megabytes * 10**6:
        raise InputError(f"{path} is larger than the limit of {max_megabytes} MB")


def read_text(path: Path, max_megabytes: int) -> str:
    check_size(path, max_megabytes)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}): save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
