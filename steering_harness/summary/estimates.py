"""Figures: a metric under one condition, with its interval, for one task or several pooled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import Estimate, bootstrap_estimate, mean_estimate, merged_clusters

FIGURE_KEYS = "value", "ci_low", "ci_high", "n", "n_unscored"
RESAMPLES = 1000
_RESAMPLES_OF_TEXT = 200


@dataclass(frozen=True)
class MetricEstimate:
    metric_spec: MetricSpec
    arm: str
    axes: dict[str, Any]
    estimate: Estimate
    n: int
    n_unscored: int
    is_rate: bool = False

    def row(self) -> dict[str, Any]:
        return {
            "arm": self.arm,
            **self.axes,
            "metric": self.metric_spec.name,
            **interval_of(self.estimate),
            "is_rate": self.is_rate,
            "n": self.n,
            "n_unscored": self.n_unscored,
        }


class _Score(NamedTuple):
    task: str
    trial: str
    cluster: str
    value: Any


def estimates_of(
    samples: Mapping[str, Sequence[Sample]], metric_spec: MetricSpec
) -> Iterator[MetricEstimate]:
    """One figure for each condition in which any of these tasks has the metric."""
    by_condition = defaultdict(list)
    for task, rows in samples.items():
        for sample in rows if metric_spec.task in (None, task) else ():
            if metric_spec.metric in sample.scores and metric_spec.arm in (None, sample.arm):
                score = _Score(task, sample.trial, sample.cluster, sample.scores[metric_spec.metric])
                by_condition[sample.arm, tuple(sample.axes.items())].append(score)
    is_rate = (
        not metric_spec.is_scale
        and metric_spec.aggregation is None
        and all(score.value in (0, 1, None) for scores in by_condition.values() for score in scores)
    )
    for (arm, axes), scores in by_condition.items():
        scored = [score for score in scores if score.value is not None]
        estimate = (
            _mean(scored, metric_spec, is_rate)
            if metric_spec.aggregation is None
            else _other(scored, metric_spec)
        )
        trials = {score.trial for score in scored}
        unscored = {score.trial for score in scores if score.value is None}
        yield MetricEstimate(metric_spec, arm, dict(axes), estimate, len(trials), len(unscored), is_rate)


def _mean(scores: Sequence[_Score], metric_spec: MetricSpec, is_rate: bool) -> Estimate:
    """Every sample counts in the value, but identical trials are one observation in its interval."""
    sizes = Counter(score.task for score in scores)
    by_trial = defaultdict(list)
    for score in scores:
        by_trial[score.trial].append(score)
    values, clusters, weights = [], [], []
    for same in by_trial.values():
        shares = [1.0 if metric_spec.weight_by_size else 1 / sizes[score.task] for score in same]
        values.append(fmean([score.value for score in same], shares))
        clusters.append(same[0].cluster)
        weights.append(sum(shares))
    return mean_estimate(values, clusters, is_rate, weights)


def _other(scores: Sequence[_Score], metric_spec: MetricSpec) -> Estimate:
    clusters = merged_clusters((score.trial, score.cluster) for score in scores)
    # These read the whole corpus again for every resample.
    resamples = (
        _RESAMPLES_OF_TEXT if metric_spec.metric.partition(",")[0] in ("bleu", "chrf", "ter") else RESAMPLES
    )
    if len({score.task for score in scores}) == 1:
        values = [score.value for score in scores]
        return bootstrap_estimate(
            values, clusters, partial(_aggregated, metric_spec, scores[0].task), resamples
        )
    return bootstrap_estimate(scores, clusters, partial(_mean_over_tasks, metric_spec), resamples)


def _aggregated(metric_spec: MetricSpec, task: str, values: list[Any]) -> float:
    assert metric_spec.aggregation is not None
    try:
        return (metric_spec.by_task[task] if metric_spec.by_task else metric_spec.aggregation)(values)
    except OverflowError:
        return math.inf


def _mean_over_tasks(metric_spec: MetricSpec, scores: list[_Score]) -> float:
    by_task = defaultdict(list)
    for score in scores:
        by_task[score.task].append(score.value)
    weights = [len(values) if metric_spec.weight_by_size else 1 for values in by_task.values()]
    return fmean([_aggregated(metric_spec, task, values) for task, values in by_task.items()], weights)


def interval_of(estimate: Estimate) -> dict[str, float | None]:
    values = estimate.value, estimate.stderr, estimate.low, estimate.high
    return dict(zip(("value", "stderr", "ci_low", "ci_high"), map(finite, values), strict=True))


def estimate_in(row: Mapping[str, Any]) -> Estimate:
    return Estimate(row["value"], row.get("stderr"), row["ci_low"], row["ci_high"])


def finite(value: float | None) -> float | None:
    """JSON has no infinity."""
    return value if value is not None and math.isfinite(value) else None
