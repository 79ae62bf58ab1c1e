"""Finds tasks, groups, judges, recipes and boards by name, in the user's folders and among those shipped."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from steering_harness.base.errors import InputError, nearest, unknown
from steering_harness.files.definition import Definition

Kind = Literal["group", "task", "judge", "vector", "recipe", "board"]
"""The top-level key that names a definition. A group has a `task` key too, so it comes first."""

KINDS: tuple[Kind, ...] = "group", "task", "judge", "vector", "recipe", "board"
SUFFIXES = ".yaml", ".yml"

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the folders inside the package; in a checkout they stand beside it.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent


def name_of(definition: Definition) -> tuple[Kind, str] | None:
    """A file that is only there to be included has no name."""
    return next(((kind, name) for kind in KINDS if isinstance(name := definition.get(kind), str)), None)


def files_among(names: Sequence[str]) -> list[Path]:
    return [Path(name) for name in names if name.lower().endswith(SUFFIXES)]


def name_in(name_or_file: str, *kinds: Kind) -> str:
    """A name as it is, or the name that a file defines."""
    if not files_among([name_or_file]):
        return name_or_file
    found = name_of(Definition.read(Path(name_or_file)))
    if found is None or found[0] not in kinds:
        raise InputError(f"{name_or_file} defines no {' or '.join(kinds)}")
    return found[1]


def yaml_files(folder: Path) -> Iterator[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if _is_definition(Path(name)))


def _is_definition(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


class Catalog:
    """A name is looked up in `files`, then beside them, then under `folders`, then among those shipped."""

    def __init__(self, folders: Sequence[Path] = (), files: Sequence[Path] = ()) -> None:
        self.unreadable: list[InputError] = []
        self._found: dict[tuple[Kind, str], list[Definition]] = {}
        tiers = [
            list(files),
            [path for file in files for path in sorted(file.parent.glob("*")) if _is_definition(path)],
            [path for folder in folders for path in yaml_files(folder)],
            [path for folder in ("tasks", "judges", "leaderboards") for path in yaml_files(SHIPPED / folder)],
        ]
        seen = set()
        for tier in tiers:
            found = defaultdict(list)
            for path in tier:
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    try:
                        definition = Definition.read(path)
                    except InputError as error:
                        self.unreadable.append(error)
                    else:
                        if name := name_of(definition):
                            found[name].append(definition)
            self._found = found | self._found

    def names(self, *kinds: Kind) -> list[str]:
        return sorted(name for kind, name in self._found if kind in kinds)

    def has(self, kind: Kind, name: str) -> bool:
        return (kind, name) in self._found

    def get(self, kind: Kind, name: str) -> Definition:
        if not self.has(kind, name):
            raise self.not_found(kind, name, self.names(kind))
        first, *others = self._found[kind, name]
        if others:
            raise InputError(
                f"{kind} {name!r} is defined twice: {first.place(kind)} and {others[0].place(kind)}"
            )
        return first.with_includes()

    def not_found(self, kind: str, name: str, known: Sequence[str], others: Sequence[str] = ()) -> InputError:
        """`others` are suggested if one is near, but are too many to list."""
        if self.unreadable:
            return InputError(f"{kind} {name!r} was not found, perhaps because of {self.unreadable[0]}")
        is_other = not nearest(name, known) and nearest(name, others)
        return InputError(unknown(kind, name, others if is_other else known))
