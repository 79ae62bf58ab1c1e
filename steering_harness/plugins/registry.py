"""Finds an operator, method, judge type, analysis or back end, whether it is shipped or a user's."""

import importlib
import pkgutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any, Generic, TypeVar

from steering_harness.base.errors import InputError, about, unknown
from steering_harness.plugins.fingerprint import fingerprint
from steering_harness.plugins.function import Function, GivenObject, blaming

ENTRY_POINT_GROUP = "steering_harness"

Component = TypeVar("Component")
Reference = str | Function
"""How a definition names a plug-in."""


@dataclass(frozen=True, eq=False)
class Plugin(Generic[Component]):
    registry: "Registry[Component]"
    reference: Reference
    value: Component
    given: object
    """As its author wrote it, which may be a short form."""
    fingerprint: str
    """For cache keys. Empty for a shipped one, whose changes raise the version of what is cached."""

    @property
    def name(self) -> str:
        return name_of(self.reference)

    @property
    def is_shipped(self) -> bool:
        return not self.fingerprint

    @property
    def recorded(self) -> str:
        """As results have it. A user's code has its fingerprint, by which edits are told apart."""
        tag = "" if isinstance(self.reference, str) else "!function "
        return self.name if self.is_shipped else f"{tag}{self.name} ({self.fingerprint[:32]})"

    def __str__(self) -> str:
        return f"{self.registry.kind} {self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process receives the reference, and not the code."""
        return self.registry.resolve, (self.reference,)

    def blamed(self) -> AbstractContextManager[None]:
        """To be entered around each call, so that a fault in a user's code names it."""
        return nullcontext() if self.is_shipped else blaming(str(self))


class Registry(Generic[Component]):
    """The plug-ins of one kind. Each public module of `package` is a shipped one, which it calls `PLUGIN`.

    `adapt` gives an object of any form that this kind accepts its long form, or raises InputError.
    """

    def __init__(self, kind: str, package: str, adapt: Callable[[Any], Component]) -> None:
        self.kind, self._package, self._adapt = kind, package, adapt
        self._resolved: dict[str, Plugin[Component]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Registry, (self.kind, self._package, self._adapt)

    @cached_property
    def shipped(self) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self._package).__path__)
        return sorted(module.name for module in modules if not module.name.startswith("_"))

    def checked(self, value: Any) -> Reference:
        """A schema's validator for a key that names a plug-in. It imports none."""
        if isinstance(value, str):
            self._entry_point(value)
        elif value is None or isinstance(value, int | float | list | dict):
            raise InputError(f"give the {self.kind}'s name or a !function, not {value!r:.60}")
        return value if isinstance(value, str | Function) else GivenObject(value)

    def resolve(self, reference: Reference) -> Plugin[Component]:
        if isinstance(reference, Function):
            return self._plugin(reference, reference.target, reference.fingerprint)
        if reference in self._resolved:
            return self._resolved[reference]
        entry_point = self._entry_point(reference)
        if reference in self.shipped:
            self._resolved[reference] = self._plugin(reference, _loaded(entry_point), "")
            return self._resolved[reference]
        with blaming(f"{self.kind} {reference}: loading {entry_point.value}"):
            value = _loaded(entry_point)
        return self._plugin(reference, value, fingerprint(value))

    def _plugin(self, reference: Reference, value: Any, code: str) -> Plugin[Component]:
        with about(f"{self.kind} {name_of(reference)}"):
            return Plugin(self, reference, self._adapt(value), value, code)

    def _entry_point(self, name: str) -> EntryPoint:
        found = [each for each in installed() if each.name == name]
        if name in self.shipped:
            found.append(EntryPoint(name, f"{self._package}.{name}", ENTRY_POINT_GROUP))
        if not found:
            raise InputError(unknown(self.kind, name, [*self.shipped, *(each.name for each in installed())]))
        if len(found) > 1:
            places = " and ".join(each.value for each in found)
            raise InputError(f"{self.kind} {name!r} is defined twice, in {places}: rename the entry point")
        return found[0]


@cache
def installed() -> list[EntryPoint]:
    """An entry point has a name and no kind: it serves as whatever a task uses it for."""
    return list(entry_points(group=ENTRY_POINT_GROUP))


def name_of(reference: Reference) -> str:
    """As conditions, metrics and messages show it."""
    return reference if isinstance(reference, str) else reference.name


def _loaded(entry_point: EntryPoint) -> Any:
    value = entry_point.load()
    return value.PLUGIN if isinstance(value, ModuleType) else value
