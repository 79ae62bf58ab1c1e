"""What each task and group reports, settled before the run and filled in after it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from steering_harness.errors import InputError
from steering_harness.files.definition import Definition
from steering_harness.results.entries import entry_names, lm_eval_results
from steering_harness.results.figures import Measure, figures_of
from steering_harness.results.samples import Sample
from steering_harness.run.plan import ArmPlan
from steering_harness.tasks.conditions import headline_axes
from steering_harness.tasks.metrics import filtered_name
from steering_harness.tasks.schema import Headline
from steering_harness.tasks.selection import Group, Selection


@dataclass(frozen=True)
class _Subject:
    alias: str
    tasks: list[str]
    measures: list[Measure]
    headline: dict[str, Any]


class Summary:
    def __init__(self, selection: Selection, plans: Sequence[ArmPlan], block_count: int) -> None:
        self._plans, self._block_count = plans, block_count
        self._overridden = {
            o.key.split(".")[-1] for o in selection.overrides if not o.key.startswith("headline")
        }
        self._main_plans = {plan.material.task.name: plan for plan in reversed(plans)}
        self._subjects = {}
        for name, task in selection.tasks.items():
            plan = self._main_plans[name]
            measures = [
                Measure(m, m, aggregation=plan.bridge.aggregations.get(m))
                for m in plan.material.metrics.names
            ]
            headline = self._headline(task.spec.headline, task.definition, [name])
            self._subjects[name] = _Subject(task.spec.task_alias or name, [name], measures, headline)
        for name, group in selection.groups.items():
            tasks = group.task_names
            headline = self._headline(group.spec.headline, group.definition, tasks)
            self._subjects[name] = _Subject(
                group.spec.group_alias or name, tasks, self._pooled(group), headline
            )

    def of(self, samples: Mapping[str, Sequence[Sample]]) -> dict[str, Any]:
        conditions = []
        for name, subject in self._subjects.items():
            own = {task: samples[task] for task in subject.tasks}
            figures = [figure for measure in subject.measures for figure in figures_of(own, measure)]
            for figure, entry in zip(figures, entry_names(name, figures, subject.headline), strict=True):
                conditions.append({"task": name, **figure.row(), "entry": entry})
        aliases = {name: subject.alias for name, subject in self._subjects.items()}
        return {"results": lm_eval_results(conditions, aliases), "conditions": conditions, "verdicts": []}

    def _pooled(self, group: Group) -> list[Measure]:
        aggregations = {
            m: f for task in group.task_names for m, f in self._main_plans[task].bridge.aggregations.items()
        }
        return [
            Measure(
                filtered_name(entry.name or entry.metric, filter_name),
                metric := filtered_name(entry.metric, filter_name),
                entry.arm,
                entry.weight_by_size,
                aggregations.get(metric),
            )
            for entry in group.spec.aggregate_metric_list
            for filter_name in entry.filter_list
        ]

    def _headline(self, headline: Headline, definition: Definition, tasks: Iterable[str]) -> dict[str, Any]:
        place = definition.place("headline")
        axes = headline_axes(headline, self._block_count, place)
        swept = [
            c.axes()
            for plan in self._plans
            if plan.material.task.name in tasks
            for c in plan.conditions
            if c.layers
        ]
        for axis, value in axes.items():
            if swept and axis not in self._overridden and all(each[axis] != value for each in swept):
                raise InputError(f"{place}: the headline's {axis} {value} is not in the sweep")
        return axes
