"""The Python entry point of `steer-eval compare`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeFloat

from steering_harness.base.errors import InputError, unknown
from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.options import UserPath
from steering_harness.base.schema import Schema, parse_options, unrepeated
from steering_harness.files.replacing import OwnFiles
from steering_harness.gate.changes import Change, changes_in
from steering_harness.gate.record import CheckedChange, Comparison, Dates
from steering_harness.gate.statuses import (
    FAILING,
    FAILING_ANY_CHANGE,
    STATUSES,
    USUAL_TOLERANCE,
    Tolerances,
    statuses,
)
from steering_harness.gate.summary import as_markdown
from steering_harness.gate.task_runs import TaskRun, TaskRuns, latest_task_runs
from steering_harness.results.store import json_line

_EVERY_METRIC = ""


def _by_metric(value: Any) -> Any:
    """`0.05` is for every metric, and `acc=0.1` for one."""
    if isinstance(value, dict):
        return value
    items = map(str, value) if isinstance(value, list | tuple) else [str(value)]
    return unrepeated(
        ((metric, limit) for metric, _, limit in (item.rpartition("=") for item in items)), "--tolerance"
    )


class _Options(Schema):
    baseline: UserPath
    new: UserPath
    output_path: UserPath | None = None
    tolerance: Annotated[dict[str, NonNegativeFloat], BeforeValidator(_by_metric)] = {}
    any_change: bool = False


def compare(baseline: str | Path, new: str | Path, **options: Any) -> dict[str, Any]:
    """Set each task of a baseline against its latest new run. `passed` says whether the gate holds."""
    return run_gate(baseline, new, **options).as_saved()


@rare_collections()
def run_gate(baseline: str | Path, new: str | Path, **options: Any) -> Comparison:
    settings = parse_options(_Options, {"baseline": baseline, "new": new, **options})
    comparison = _comparison(latest_task_runs(settings.baseline), latest_task_runs(settings.new), settings)
    if folder := settings.output_path:
        OwnFiles(folder, "comparison", _is_a_comparison).write(
            {
                "comparison.json": json_line(comparison.as_saved(), indent=1),
                "comparison.md": as_markdown(comparison).encode(errors="replace"),
            }
        )
    return comparison


def _comparison(baseline: TaskRuns, new: TaskRuns, settings: _Options) -> Comparison:
    named = dict(settings.tolerance)
    tolerances = Tolerances(named.pop(_EVERY_METRIC, USUAL_TOLERANCE), named)
    checked: list[CheckedChange] = []
    differing: list[str] = []
    for model, before, after in _counterparts(baseline, new):
        changes = (
            changes_in(before, after) if after else [Change(before.task, missing="the task was not run")]
        )
        differing += (own := before.differs_from(after) if after else [])
        found = zip(statuses(changes, tolerances, should_repeat=not own), changes, strict=True)
        checked += [CheckedChange(status, model, change) for status, change in found]
    metrics = {each.change.metric for each in checked}
    if (misnamed := named.keys() - metrics) and not any(each.change.missing for each in checked):
        raise InputError(f"--tolerance: {unknown('metric', min(misnamed), metrics)}")
    failing = FAILING_ANY_CHANGE if settings.any_change else FAILING
    return Comparison(
        passed=not any(each.status in failing for each in checked),
        baseline=_dates(baseline),
        new=_dates(new),
        differing=list(dict.fromkeys(differing)),
        tolerances=tolerances,
        changes=sorted(checked, key=lambda each: STATUSES.index(each.status)),
    )


def _counterparts(baseline: TaskRuns, new: TaskRuns) -> Iterator[tuple[str, TaskRun, TaskRun | None]]:
    """One model may stand against another. Of several, each stands against its namesake."""
    for model, tasks in baseline.items():
        others = next(iter(new.values())) if len(baseline) == len(new) == 1 else new.get(model, {})
        yield from ((model, run, others.get(task)) for task, run in tasks.items())


def _dates(runs: TaskRuns) -> Dates:
    return {model: sorted({run.record.run.date for run in tasks.values()}) for model, tasks in runs.items()}


def _is_a_comparison(name: str, content: bytes) -> bool:
    opening = rb"### steer-eval: " if name.endswith(".md") else rb'\{\s*"format_version": \d+,\s*"passed":'
    return re.match(opening, content) is not None
