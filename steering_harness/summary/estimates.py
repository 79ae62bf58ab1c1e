"""Figures: a metric under one condition, with its interval, for one task or several pooled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from steering_harness.results.metric_spec import Measure
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import Estimate, bootstrap_estimate, mean_estimate, merged_clusters

FIGURE_KEYS = "value", "ci_low", "ci_high", "n", "n_unscored"
RESAMPLES = 1000
_RESAMPLES_OF_TEXT = 200


@dataclass(frozen=True)
class Figure:
    measure: Measure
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
            "metric": self.measure.name,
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


def figures_of(samples: Mapping[str, Sequence[Sample]], measure: Measure) -> Iterator[Figure]:
    """One figure for each condition in which any of these tasks has the metric."""
    by_condition = defaultdict(list)
    for task, rows in samples.items():
        for sample in rows if measure.task in (None, task) else ():
            if measure.metric in sample.scores and measure.arm in (None, sample.arm):
                score = _Score(task, sample.trial, sample.cluster, sample.scores[measure.metric])
                by_condition[sample.arm, tuple(sample.axes.items())].append(score)
    is_rate = (
        not measure.is_scale
        and measure.aggregation is None
        and all(score.value in (0, 1, None) for scores in by_condition.values() for score in scores)
    )
    for (arm, axes), scores in by_condition.items():
        scored = [score for score in scores if score.value is not None]
        estimate = _mean(scored, measure, is_rate) if measure.aggregation is None else _other(scored, measure)
        trials = {score.trial for score in scored}
        unscored = {score.trial for score in scores if score.value is None}
        yield Figure(measure, arm, dict(axes), estimate, len(trials), len(unscored), is_rate)


def _mean(scores: Sequence[_Score], measure: Measure, is_rate: bool) -> Estimate:
    """Every sample counts in the value, but identical trials are one observation in its interval."""
    sizes = Counter(score.task for score in scores)
    by_trial = defaultdict(list)
    for score in scores:
        by_trial[score.trial].append(score)
    values, clusters, weights = [], [], []
    for same in by_trial.values():
        shares = [1.0 if measure.weight_by_size else 1 / sizes[score.task] for score in same]
        values.append(fmean([score.value for score in same], shares))
        clusters.append(same[0].cluster)
        weights.append(sum(shares))
    return mean_estimate(values, clusters, is_rate, weights)


def _other(scores: Sequence[_Score], measure: Measure) -> Estimate:
    clusters = merged_clusters((score.trial, score.cluster) for score in scores)
    # These read the whole corpus again for every resample.
    resamples = (
        _RESAMPLES_OF_TEXT if measure.metric.partition(",")[0] in ("bleu", "chrf", "ter") else RESAMPLES
    )
    if len({score.task for score in scores}) == 1:
        values = [score.value for score in scores]
        return bootstrap_estimate(values, clusters, partial(_aggregated, measure, scores[0].task), resamples)
    return bootstrap_estimate(scores, clusters, partial(_mean_over_tasks, measure), resamples)


def _aggregated(measure: Measure, task: str, values: list[Any]) -> float:
    assert measure.aggregation is not None
    try:
        return (measure.by_task[task] if measure.by_task else measure.aggregation)(values)
    except OverflowError:
        return math.inf


def _mean_over_tasks(measure: Measure, scores: list[_Score]) -> float:
    by_task = defaultdict(list)
    for score in scores:
        by_task[score.task].append(score.value)
    weights = [len(values) if measure.weight_by_size else 1 for values in by_task.values()]
    return fmean([_aggregated(measure, task, values) for task, values in by_task.items()], weights)


def interval_of(estimate: Estimate) -> dict[str, float | None]:
    values = estimate.value, estimate.stderr, estimate.low, estimate.high
    return dict(zip(("value", "stderr", "ci_low", "ci_high"), map(finite, values), strict=True))


def estimate_in(row: Mapping[str, Any]) -> Estimate:
    return Estimate(row["value"], row.get("stderr"), row["ci_low"], row["ci_high"])


def finite(value: float | None) -> float | None:
    """JSON has no infinity."""
    return value if value is not None and math.isfinite(value) else None
