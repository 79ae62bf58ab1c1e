"""What each task and group reports, and the part of a results file that follows from the samples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import ACHIEVED, JudgedMetrics, Row, Sample
from steering_harness.summary.agreement import agreements
from steering_harness.summary.comparisons import comparisons
from steering_harness.summary.differences import differences
from steering_harness.summary.entries import entry_names, lm_eval_results
from steering_harness.summary.estimates import estimates_of
from steering_harness.summary.masks import masked_run, with_subsets
from steering_harness.summary.tradeoff import tradeoff
from steering_harness.summary.trial_counts import trial_counts
from steering_harness.summary.verdicts import VerdictEvidence, verdicts


@dataclass(frozen=True)
class Subject:
    alias: str
    tasks: Sequence[str]
    metric_specs: Sequence[MetricSpec]
    headline: Mapping[str, Any]
    config: Mapping[str, Any]


def subjects_of(
    layout: Mapping[str, Any], metric_specs: Mapping[str, Sequence[MetricSpec]]
) -> dict[str, Subject]:
    """From each task's measures, and a run's `configs`, `group_subtasks` and `headlines`."""
    subjects = {}
    for name, config in layout["configs"].items():
        tasks = layout["group_subtasks"].get(name, [name])
        own = list(metric_specs.get(name, []))
        if "aggregate_metric_list" in config:
            own = list(
                _pooled(config["aggregate_metric_list"], {task: metric_specs.get(task, []) for task in tasks})
            )
        alias = config.get("task_alias") or config.get("group_alias") or name
        subjects[name] = Subject(alias, tasks, own, layout["headlines"][name], config)
    return subjects


def _pooled(
    aggregates: Iterable[Mapping[str, Any]], metric_specs: Mapping[str, Sequence[MetricSpec]]
) -> Iterator[MetricSpec]:
    """A group pools a metric under each filter that it lists, and from each judge that gives it."""
    by_metric: dict[str, MetricSpec] = {}
    aggregations: dict[str, dict[str, Any]] = defaultdict(dict)
    for task, own in metric_specs.items():
        for metric_spec in own:
            aggregations[metric_spec.metric][task] = metric_spec.aggregation or fmean
            if metric_spec.aggregation or metric_spec.metric not in by_metric:
                by_metric[metric_spec.metric] = metric_spec
    for entry in aggregates:
        for metric, metric_spec in by_metric.items():
            unfiltered, _, filter_name = metric.partition(",")
            is_listed = not entry["filter_list"] or (filter_name or "none") in entry["filter_list"]
            if unfiltered.partition(":")[0] == entry["metric"] and is_listed:
                name = (entry["name"] or entry["metric"]) + metric.removeprefix(entry["metric"])
                yield replace(
                    metric_spec,
                    name=name,
                    arm=entry["arm"],
                    task=entry.get("task"),
                    by_task=aggregations[metric],
                    weight_by_size=entry["weight_by_size"],
                )


def summarise(
    layout: Row,
    metric_specs: Mapping[str, Sequence[MetricSpec]],
    samples: Mapping[str, Sequence[Sample]],
    judged: Mapping[str, JudgedMetrics],
    earlier: Mapping[str, Sequence[Row]],
) -> dict[str, Any]:
    """`earlier` holds the run's `selections`, and the `conditions` that do not follow from `measures`."""
    metric_specs = {
        task: with_subsets(layout["configs"][task], _with_scales(own, samples[task]))
        for task, own in metric_specs.items()
    }
    counts, samples = trial_counts(samples, layout["configs"]), masked_run(layout, samples)
    subjects = subjects_of(layout, metric_specs)
    conditions: list[Row] = []
    paired: list[Row] = []
    agreement: list[Row] = []
    for name, subject in subjects.items():
        own = {task: samples[task] for task in subject.tasks}
        figures = [
            figure for metric_spec in subject.metric_specs for figure in estimates_of(own, metric_spec)
        ]
        figures += comparisons(
            subject.config.get("analyses", []), samples.get(name, []), subject.metric_specs
        )
        entries = entry_names(name, figures, subject.headline)
        conditions += _of_tasks(earlier.get("conditions", []), [name])
        conditions += [
            {"task": name, **figure.row(), "entry": entry}
            for figure, entry in zip(figures, entries, strict=True)
        ]
        rows = (
            differences(subject.config, own[name], subject.metric_specs)
            if name in own
            else _pooled_differences(subject, own, subjects)
        )
        paired += [{"task": name, **row} for row in rows]
        agreement += agreements(name, own, judged)
    achieved = [row for task, rows in samples.items() for row in _achieved(task, rows)]
    return {
        "results": lm_eval_results(conditions, {name: subject.alias for name, subject in subjects.items()}),
        "conditions": conditions,
        "differences": paired,
        "verdicts": _verdicts(subjects, samples, conditions, earlier),
        "selections": earlier.get("selections", []),
        "achieved": achieved,
        "tradeoffs": [
            tradeoff(name, spec, _of_tasks(conditions, subject.tasks), _of_tasks(achieved, subject.tasks))
            for name, subject in subjects.items()
            if (spec := subject.config.get("tradeoff"))
        ],
        "agreement": agreement,
        "trial_counts": counts,
        "judged_metrics": judged,
    }


def _pooled_differences(
    group: Subject, samples: Mapping[str, Sequence[Sample]], subjects: Mapping[str, Subject]
) -> Iterator[Row]:
    """For the figures that pool documents from all arms of tasks with the same controls."""
    configs = [subjects[task].config for task in group.tasks]
    if any(config["controls"] != configs[0]["controls"] for config in configs):
        return
    for metric_spec in group.metric_specs:
        if metric_spec.weight_by_size and metric_spec.arm is None:
            numbered = [
                replace(sample, doc_id=sample.doc_id * len(samples) + number)
                for number, (task, rows) in enumerate(samples.items())
                for sample in (rows if metric_spec.task in (None, task) else ())
            ]
            yield from differences(configs[0], numbered, [metric_spec])


def _with_scales(metric_specs: Sequence[MetricSpec], samples: Sequence[Sample]) -> list[MetricSpec]:
    """A metric with other scores than 0 and 1 is no rate in any part of its task either."""
    return [
        metric_spec
        if metric_spec.aggregation
        or all(sample.scores.get(metric_spec.metric) in (0, 1, None) for sample in samples)
        else replace(metric_spec, is_scale=True)
        for metric_spec in metric_specs
    ]


def _of_tasks(rows: Sequence[Row], tasks: Sequence[str | None]) -> list[Row]:
    return [row for row in rows if row["task"] in tasks]


def _verdicts(
    subjects: Mapping[str, Subject],
    samples: Mapping[str, Sequence[Sample]],
    conditions: Sequence[Row],
    earlier: Mapping[str, Sequence[Row]],
) -> list[Row]:
    """Positive controls come first, since the other verdicts rest on theirs."""
    rules = {name: own for name, subject in subjects.items() if (own := subject.config.get("verdict"))}
    failed = {task for row in earlier.get("selections", []) if row["chosen"] is None for task in row["for"]}
    found: list[Row] = []
    for name in sorted(rules, key=lambda name: rules[name]["positive_control"] is not None):
        control = _of_tasks(found, [rules[name]["positive_control"]])
        support = VerdictEvidence(_of_tasks(conditions, [name]), control, name in failed)
        rows = verdicts(subjects[name].config, samples[name], subjects[name].metric_specs, support)
        found += [{"task": name, **row} for row in rows]
    return found


def _achieved(task: str, samples: Sequence[Sample]) -> Iterator[Mapping[str, Any]]:
    steered = {task: [replace(sample, scores=sample.achieved) for sample in samples if sample.achieved]}
    for name in ACHIEVED:
        yield from (
            {"task": task, **figure.row()}
            for figure in estimates_of(steered, MetricSpec(name, name, is_scale=True))
        )
