"""A definition (task, group, judge or recipe) that remembers where each of its keys came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from steering_harness.base.errors import InputError, about
from steering_harness.base.hashing import digest
from steering_harness.base.schema import KeyPath, Model, explain
from steering_harness.files.python_values import from_python, paths_in
from steering_harness.files.text import read_text
from steering_harness.files.yaml_values import Place, parse_yaml

MAX_MEGABYTES = 2
MAX_INCLUDES = 50


@dataclass(frozen=True)
class Definition:
    data: dict[str, Any]
    places: Mapping[KeyPath, Place]

    @staticmethod
    def read(path: Path) -> "Definition":
        """One file, without what it includes."""
        data, places = parse_yaml(read_text(path, MAX_MEGABYTES), str(path), path.parent)
        if not isinstance(data, dict):
            raise InputError(f"{path}: expected keys and values, such as 'task: my_task'")
        return Definition(data, places)

    @staticmethod
    def given(keys: Mapping[str, Any], label: str) -> "Definition":
        """A dictionary, as if it were a file in the current folder."""

        def place(path: KeyPath) -> Place:
            steps = "".join(f".{step}" if isinstance(step, str) else f"[{step}]" for step in path)
            return Place(f"{label}: {steps[1:]}" if path else label, Path())

        with about(label):
            data = from_python(keys)
        return Definition(data, {path: place(path) for path, _ in paths_in(data)})

    def with_includes(self) -> "Definition":
        """As in lm-eval, a top-level key replaces the included one whole."""
        return self._with_includes([])

    def _with_includes(self, seen: list[Path]) -> "Definition":
        place, named = self.place("include"), self.data.get("include") or []
        merged = Definition({}, {(): self.place()})
        for name in named if isinstance(named, list) else [named]:
            seen.append(place.folder / str(name))
            if len(seen) > MAX_INCLUDES:
                raise InputError(f"{place}: includes form a loop, or number more than {MAX_INCLUDES}")
            with about(place):
                included = Definition.read(seen[-1])
            merged = merged.under(included._with_includes(seen), drop="include")
        return merged.under(self, drop="include")

    def under(self, other: "Definition", drop: str | None = None) -> "Definition":
        """The keys of both, with `other` winning, and without the key that joined them."""
        kept = {path: place for path, place in self.places.items() if path and path[0] not in other.data}
        data = {key: value for key, value in (self.data | other.data).items() if key != drop}
        return Definition(data, {**kept, **other.places})

    def is_like(self, other: "Definition") -> bool:
        """Code and data count by their hashes."""
        return digest(self.data) == digest(other.data)

    def only(self, *keys: str) -> "Definition":
        return self.without(*set(self.data) - set(keys))

    def without(self, *keys: str) -> "Definition":
        places = {path: place for path, place in self.places.items() if not path or path[0] not in keys}
        return Definition({key: value for key, value in self.data.items() if key not in keys}, places)

    def place(self, *path: str | int) -> Place:
        """Where this key, or else the nearest key above it, was given."""
        return next(self.places[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self.places)

    def get(self, *path: str | int) -> Any:
        value: Any = self.data
        for step in path:
            in_list = isinstance(value, list) and isinstance(step, int)
            value = value[step] if in_list else value.get(step) if isinstance(value, dict) else None
        return value

    def set(self, path: KeyPath, value: Any, places: Mapping[KeyPath, Place]) -> "Definition":
        """A copy with `value` at `path`. `places` is relative to that path."""

        def replaced(container: Any, rest: KeyPath) -> Any:
            if not rest:
                return value
            if isinstance(container, list) and isinstance(rest[0], int):
                return [
                    replaced(item, rest[1:]) if index == rest[0] else item
                    for index, item in enumerate(container)
                ]
            container = container if isinstance(container, dict) else {}
            return {**container, rest[0]: replaced(container.get(rest[0]), rest[1:])}

        kept = {old: place for old, place in self.places.items() if old[: len(path)] != path}
        created = {path[:end]: places[()] for end in range(1, len(path))}
        return Definition(
            replaced(self.data, path), created | kept | {path + k: v for k, v in places.items()}
        )

    def mappings(self) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
        """The top mapping and all that are nested in it, including those of its `analyses`."""
        pending: list[tuple[KeyPath, dict[str, Any]]] = [((), self.data)]
        analyses = self.data.get("analyses")
        listed = enumerate(analyses if isinstance(analyses, list) else [])
        pending += [(("analyses", index), entry) for index, entry in listed if isinstance(entry, dict)]
        while pending:
            path, mapping = pending.pop()
            yield path, mapping
            pending += [((*path, key), value) for key, value in mapping.items() if isinstance(value, dict)]

    def parse(self, schema: type[Model]) -> Model:
        try:
            return schema.model_validate(self.data)
        except ValidationError as error:
            path, message = explain(error, self.data)
            raise InputError(self.place(*path).before(message)) from None
