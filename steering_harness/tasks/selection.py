"""From the names that a user gives to checked tasks and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from steering_harness.errors import InputError, about
from steering_harness.files.catalog import Catalog, Kind, name_in
from steering_harness.files.definition import Definition
from steering_harness.tasks.overrides import Override, resolved
from steering_harness.tasks.schema import Control, Data, GroupSpec, Steering, TaskSpec

_RUNNABLE: tuple[Kind, ...] = "group", "task"

# Arms are compared on the same documents and metrics, so a control cannot change these.
_FIXED_KEYS = {
    *Data.model_fields,
    *("task", "test_split", "validation_split", "cluster_by", "controls", "controls_only", "output_type"),
    *(
        "judges",
        "metric_list",
        "filter_list",
        "process_results",
        "headline",
        "held_out",
        "fit_limit",
        "analyses",
    ),
}


@dataclass(frozen=True, eq=False)
class Arm:
    control: Control
    spec: TaskSpec
    definition: Definition

    @property
    def name(self) -> str:
        return self.control.name

    @property
    def steering(self) -> Steering | None:
        return None if self.control.like == "clean" else self.spec.steering


@dataclass(frozen=True, eq=False)
class Task:
    spec: TaskSpec
    definition: Definition
    arms: list[Arm]

    @property
    def name(self) -> str:
        return self.spec.task


@dataclass(frozen=True)
class Group:
    spec: GroupSpec
    definition: Definition
    tasks: list[Task]
    """Those of its subgroups too."""


@dataclass
class Selection:
    catalog: Catalog
    overrides: Sequence[Override] = ()
    tasks: dict[str, Task] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)

    def add(self, name: str, inside: tuple[str, ...] = ()) -> list[Task]:
        """Select a task, group, tag or wildcard, and return its tasks."""
        if name in inside:
            raise InputError(f"group {name!r} contains itself")
        if self.catalog.has("group", name) and self.catalog.has("task", name):
            places = [self.catalog.get(kind, name).place(kind) for kind in _RUNNABLE]
            raise InputError(
                f"{name!r} names both a group ({places[0]}) and a task ({places[1]}): rename one"
            )
        if self.catalog.has("group", name):
            return self._add_group(name, inside)
        if self.catalog.has("task", name):
            if name not in self.tasks:
                self.tasks[name] = load_task(self.catalog.get("task", name), self.overrides, self.catalog)
            return [self.tasks[name]]
        known = self.catalog.names(*_RUNNABLE)
        members = [each for each in known if fnmatchcase(each, name)] or self.tags.get(name)
        if not members:
            raise self.catalog.not_found("task", name, [*known, *self.tags])
        return [task for member in members for task in self.add(member, inside)]

    @cached_property
    def tags(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for kind in _RUNNABLE:
            for name in self.catalog.names(kind):
                tags = self.catalog.get(kind, name).get("tag") or []
                for tag in tags if isinstance(tags, list) else [tags]:
                    members.setdefault(str(tag), []).append(name)
        return members

    def _add_group(self, name: str, inside: tuple[str, ...]) -> list[Task]:
        if name not in self.groups:
            definition = self.catalog.get("group", name)
            spec = definition.parse(GroupSpec)
            tasks = [task for member in spec.task for task in self.add(member, (*inside, name))]
            self.groups[name] = Group(spec, definition, list(dict.fromkeys(tasks)))
        return self.groups[name].tasks


def select(names: Sequence[str], catalog: Catalog, overrides: Sequence[Override] = ()) -> Selection:
    """Each of `names` is a task, group, tag or wildcard, or a YAML file that the catalog was given."""
    selection = Selection(catalog, overrides)
    for name in names:
        selection.add(name_in(name, *_RUNNABLE))
    return selection


def load_task(written: Definition, overrides: Sequence[Override], catalog: Catalog) -> Task:
    definition = resolved(written, overrides, catalog)
    spec = definition.parse(TaskSpec)
    arms = []
    if not spec.controls_only and (
        spec.steering or all(control.name != "clean" for control in spec.controls)
    ):
        main = Control(name="steered") if spec.steering else Control(name="clean", like="clean")
        arms.append(Arm(main, spec, definition))
    for index, control in enumerate(spec.controls):
        changes = [
            Override(key, value, definition.place("controls", index, "set", key))
            for key, value in control.set.items()
        ]
        for change in changes:
            if change.key.split(".")[0] in _FIXED_KEYS:
                raise InputError(
                    f"{change.place}: a control shares {change.key} with its task, and cannot set it"
                )
        changed = resolved(definition, changes, catalog)
        arm = Arm(control, changed.parse(TaskSpec), changed)
        with about(definition.place("controls", index)):
            if control.like != "clean" and arm.steering is None:
                raise InputError(f"the control {control.name!r} needs a steering block, or like: clean")
        arms.append(arm)
    return Task(spec, definition, arms)
