"""The Python entry point of `steer-eval compare`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeFloat

from steering_harness.base.errors import InputError, unknown
from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.schema import Schema, parse_options, unrepeated
from steering_harness.files.replacing import OwnFiles
from steering_harness.gate.changes import Change, TaskRun, changes_in
from steering_harness.gate.statuses import (
    FAILING,
    FAILING_ANY_CHANGE,
    STATUSES,
    USUAL_TOLERANCE,
    Tolerances,
    statuses,
)
from steering_harness.gate.summary import as_markdown
from steering_harness.reports.facts import model_label
from steering_harness.results.store import json_line, read_samples, saved_results, understood
from steering_harness.run.options import UserPath
from steering_harness.summary.estimates import interval_of
from steering_harness.summary.masks import masked_run

FORMAT_VERSION = 1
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


@rare_collections()
def compare(baseline: str | Path, new: str | Path, **options: Any) -> dict[str, Any]:
    """Set each task of a baseline against its latest new run. `passed` says whether the gate holds."""
    settings = parse_options(_Options, {"baseline": baseline, "new": new, **options})
    before, after = _sides(settings.baseline), _sides(settings.new)
    named = dict(settings.tolerance)
    tolerances = Tolerances(named.pop(_EVERY_METRIC, USUAL_TOLERANCE), named)
    rows: list[dict[str, Any]] = []
    differing: dict[str, None] = {}
    for model, tasks in before.items():
        # One model may stand against another. Of several, each stands against its namesake.
        others = next(iter(after.values())) if len(before) == len(after) == 1 else after.get(model, {})
        for task, side in tasks.items():
            other = others.get(task)
            with understood(f"a run of {task}"):
                found = changes_in(side, other) if other else [Change(task, missing="the task was not run")]
            differing |= dict.fromkeys(own := side.differs_from(other) if other else [])
            verdicts = statuses(found, tolerances, should_repeat=not own)
            rows += [_row(model, change, status) for change, status in zip(found, verdicts, strict=True)]
    metrics = {row["metric"] for row in rows}
    for name in sorted(named.keys() - metrics) if not any(row["missing"] for row in rows) else ():
        raise InputError(f"--tolerance: {unknown('metric', name, metrics)}")
    failing = FAILING_ANY_CHANGE if settings.any_change else FAILING
    comparison = {
        "format_version": FORMAT_VERSION,
        "passed": not any(row["status"] in failing for row in rows),
        "baseline": _dates(before),
        "new": _dates(after),
        "differing": list(differing),
        "tolerance": {"usual": tolerances.usual, **named},
        "changes": sorted(rows, key=lambda row: STATUSES.index(row["status"])),
    }
    if folder := settings.output_path:
        OwnFiles(folder, "comparison", _is_a_comparison).write(
            {
                "comparison.json": json_line(comparison, indent=1),
                "comparison.md": as_markdown(comparison).encode(errors="replace"),
            }
        )
    return comparison


def _is_a_comparison(name: str, content: bytes) -> bool:
    opening = rb"### steer-eval: " if name.endswith(".md") else rb'\{\s*"format_version": \d+,\s*"passed":'
    return re.match(opening, content) is not None


def _sides(place: Path) -> dict[str, dict[str, TaskRun]]:
    """By model and task, the latest run."""
    saved = saved_results([place])
    latest: dict[tuple[str, str], tuple[tuple[str, str], Path]] = {}
    for path, results in saved.items():
        with understood(path):
            for task in results["sample_files"]:
                key, age = (model_label(results["model"]), task), (results["run"]["date"], path.name)
                latest[key] = max(latest.get(key, (age, path)), (age, path))
    if not latest:
        raise InputError(f"{place} holds no task's samples to compare")
    sides: dict[str, dict[str, TaskRun]] = {}
    for (model, task), (_, path) in latest.items():
        with understood(path):
            samples = masked_run(saved[path], read_samples(path, saved[path], only=[task]))
        sides.setdefault(model, {})[task] = TaskRun(task, saved[path], samples[task])
    return sides


def _dates(sides: dict[str, dict[str, TaskRun]]) -> dict[str, list[str]]:
    return {
        model: sorted({side.results["run"]["date"] for side in tasks.values()})
        for model, tasks in sides.items()
    }


def _row(model: str, change: Change, status: str) -> dict[str, Any]:
    return {"status": status, "model": model, **asdict(change), "difference": interval_of(change.difference)}
