"""The selected tasks and groups as results record them, with their headlines checked against their sweeps."""

from collections.abc import Collection, Sequence
from typing import Any

from steering_harness.base.errors import InputError
from steering_harness.run.provenance import publishable
from steering_harness.tasks.conditions import headline_axes
from steering_harness.tasks.selection import Group, TaskSet
from steering_harness.tasks.task import Task
from steering_harness.trials.planning import ArmPlan

_NEUTRAL = ("adapter_scale", 0), ("norm_scale", 1)
"""What a sweep amounts to with no adapter, or with operators that take no such scale."""


def layout_of(
    task_set: TaskSet, plans: Sequence[ArmPlan], block_count: int, trained_layer: int | None = None
) -> dict[str, Any]:
    subjects: dict[str, Task | Group] = {**task_set.tasks, **task_set.groups}
    overridden = {o.key.split(".")[-1] for o in task_set.overrides if not o.key.startswith("headline")}
    configs = {name: publishable(each.spec.model_dump()) for name, each in subjects.items()}
    for plan in plans:
        # Settled now, so that a judge which is added later does not take its place.
        if rules := configs[plan.prepared_task.task.name]["verdict"]:
            names, listed = plan.prepared_task.metrics.names, plan.prepared_task.task.spec.metric_list or []
            in_order = [*(entry.metric for entry in listed if entry.metric in names), *names]
            rules["metric"] = rules["metric"] or next(iter(in_order), None)
    return {
        "group_subtasks": {
            name: [task.name for task in group.tasks] for name, group in task_set.groups.items()
        },
        "headlines": {
            name: _headline(each, plans, block_count, trained_layer, overridden)
            for name, each in subjects.items()
        },
        "versions": {name: each.spec.metadata.get("version") for name, each in subjects.items()},
        "configs": configs,
    }


def _headline(
    subject: Task | Group,
    plans: Sequence[ArmPlan],
    block_count: int,
    trained_layer: int | None,
    overridden: Collection[str],
) -> dict[str, Any]:
    place = subject.definition.place("headline")
    axes = headline_axes(subject.spec.headline, block_count, place, trained_layer)
    tasks = subject.tasks if isinstance(subject, Group) else [subject]
    swept = [
        c.axes() for plan in plans if plan.prepared_task.task in tasks for c in plan.conditions if c.layers
    ]
    for axis, value in list(axes.items()):
        if (axis, value) in _NEUTRAL and swept and all(each[axis] is None for each in swept):
            del axes[axis]
        elif swept and axis not in overridden and all(each[axis] != value for each in swept):
            raise InputError(f"{place}: the headline's {axis} {value} is not in the sweep")
    return axes
