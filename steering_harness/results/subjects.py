"""What each task and group reports, and the part of a results file that follows from the samples."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from steering_harness.results.agreement import agreements
from steering_harness.results.comparisons import comparisons
from steering_harness.results.entries import entry_names, lm_eval_results
from steering_harness.results.figures import figures_of
from steering_harness.results.measure import Measure
from steering_harness.results.samples import ACHIEVED, JudgedMetrics, Sample
from steering_harness.results.tradeoff import tradeoff


@dataclass(frozen=True)
class Subject:
    alias: str
    tasks: Sequence[str]
    measures: Sequence[Measure]
    headline: Mapping[str, Any]
    analyses: Sequence[Mapping[str, Any]]
    tradeoff: Mapping[str, Any] | None


def subjects_of(layout: Mapping[str, Any], measures: Mapping[str, Sequence[Measure]]) -> dict[str, Subject]:
    """From each task's measures, and a run's `configs`, `group_subtasks` and `headlines`."""
    subjects = {}
    for name, config in layout["configs"].items():
        tasks = layout["group_subtasks"].get(name, [name])
        own = [measure for task in tasks for measure in measures.get(task, [])]
        if "aggregate_metric_list" in config:
            own = list(_pooled(config["aggregate_metric_list"], own))
        alias = config.get("task_alias") or config.get("group_alias") or name
        subjects[name] = Subject(
            alias, tasks, own, layout["headlines"][name], config.get("analyses", []), config.get("tradeoff")
        )
    return subjects


def _pooled(aggregates: Iterable[Mapping[str, Any]], measures: Iterable[Measure]) -> Iterator[Measure]:
    """A group pools a metric under each filter that it lists, and from each judge that gives it."""
    by_metric = {measure.metric: measure for measure in measures}
    for entry in aggregates:
        for metric, measure in by_metric.items():
            unfiltered, _, filter_name = metric.partition(",")
            is_listed = not entry["filter_list"] or (filter_name or "none") in entry["filter_list"]
            if unfiltered.partition(":")[0] == entry["metric"] and is_listed:
                name = (entry["name"] or entry["metric"]) + metric.removeprefix(entry["metric"])
                yield replace(
                    measure,
                    name=name,
                    arm=entry["arm"],
                    task=entry.get("task"),
                    weight_by_size=entry["weight_by_size"],
                )


def summarise(
    subjects: Mapping[str, Subject],
    samples: Mapping[str, Sequence[Sample]],
    judged: Mapping[str, JudgedMetrics],
    earlier: Sequence[Mapping[str, Any]] = (),
) -> dict[str, Any]:
    """`earlier` conditions are kept, unless the same metric is measured again."""
    conditions: list[Mapping[str, Any]] = []
    agreement: list[dict[str, Any]] = []
    for name, subject in subjects.items():
        own = {task: samples[task] for task in subject.tasks}
        figures = [figure for measure in subject.measures for figure in figures_of(own, measure)]
        figures += comparisons(subject.analyses, samples.get(name, []), subject.measures)
        renewed = {figure.measure.name for figure in figures}
        conditions += [row for row in earlier if row["task"] == name and row["metric"] not in renewed]
        for figure, entry in zip(figures, entry_names(name, figures, subject.headline), strict=True):
            conditions.append({"task": name, **figure.row(), "entry": entry})
        agreement += agreements(name, own, judged)
    achieved = [row for task, rows in samples.items() for row in _achieved(task, rows)]
    return {
        "results": lm_eval_results(conditions, {name: subject.alias for name, subject in subjects.items()}),
        "conditions": conditions,
        "achieved": achieved,
        "tradeoffs": [
            tradeoff(
                name,
                each.tradeoff,
                *([row for row in rows if row["task"] in each.tasks] for rows in (conditions, achieved)),
            )
            for name, each in subjects.items()
            if each.tradeoff
        ],
        "agreement": agreement,
        "judged_metrics": judged,
    }


def _achieved(task: str, samples: Sequence[Sample]) -> Iterator[Mapping[str, Any]]:
    steered = {task: [replace(sample, scores=sample.achieved) for sample in samples if sample.achieved]}
    for name in ACHIEVED:
        yield from (
            {"task": task, **figure.row()}
            for figure in figures_of(steered, Measure(name, name, is_scale=True))
        )
