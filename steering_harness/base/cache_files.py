"""The files of a cache's folder: one database for each machine, which only its owner can read.

SQLite's locks are not reliable between the clients of a network file system. So a machine writes its own
file alone, and reads the others' without locks.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from steering_harness.base.folders import PRIVATE, host_name

_PRIVATE_FOLDER = 0o700
_DATABASES = "cache.sqlite", "cache@*.sqlite"
_DAMAGED = f"damaged_{'[0-9a-f]' * 8}.sqlite"


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "steer-eval"


def own_file(directory: Path) -> Path:
    """`cache.sqlite` belongs to the first machine that asks, so a folder on a local disk has no other."""
    directory.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
    # Containers on several nodes can have one host name.
    node = os.environ.get("GROUP_RANK", "0")
    machine = host_name() + f"+{node}" * (node != "0")
    claim = directory / "cache.host"
    with suppress(FileExistsError), claim.open("x", encoding="utf-8") as file:
        file.write(machine)
    is_first = claim.read_bytes() == machine.encode()
    return directory / ("cache.sqlite" if is_first else f"cache@{machine}.sqlite")


def other_files(own: Path) -> list[Path]:
    return [path for pattern in _DATABASES for path in sorted(own.parent.glob(pattern)) if path != own]


def make_private(own: Path) -> None:
    """Creates `own` if need be. SQLite gives a new journal the mode of its database.

    A folder that the user named may hold other things, so it keeps its mode.
    """
    # An existing file is not opened, since closing it would drop this process's locks on it.
    with suppress(FileExistsError):
        own.touch(PRIVATE, exist_ok=False)
    patterns = [f"{name}{suffix}" for name in (*_DATABASES, _DAMAGED) for suffix in ("", "-journal")]
    paths = [path for pattern in patterns for path in own.parent.glob(pattern)]
    for path in paths + [own.parent] * (own.parent == default_cache_dir()):
        # A journal comes and goes.
        with suppress(FileNotFoundError):
            if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
                path.chmod(mode & 0o700)
