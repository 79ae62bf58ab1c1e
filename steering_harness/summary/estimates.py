"""A metric under one condition, with its interval, for one task or several pooled."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from steering_harness.results.axes import Axes
from steering_harness.results.estimates import (
    MetricEstimate,
    interval_of,
)
from steering_harness.results.samples import Samples
from steering_harness.stats.estimate import Estimate
from steering_harness.stats.intervals import bootstrap_estimate, mean_estimate, merged_clusters
from steering_harness.summary.statistic import Statistic

RESAMPLES = 1000
_RESAMPLES_OF_TEXT = 200


class _Score(NamedTuple):
    task: str
    trial: str
    cluster: str
    value: Any


def estimates_of(samples: Samples, statistic: Statistic) -> Iterator[MetricEstimate]:
    """One figure for each condition in which any of these tasks has the metric."""
    by_condition = defaultdict(list)
    for task, rows in samples.items():
        for sample in rows if statistic.task in (None, task) else ():
            if statistic.metric in sample.scores and statistic.arm in (None, sample.arm):
                score = _Score(task, sample.trial, sample.cluster, sample.scores[statistic.metric])
                by_condition[sample.arm, sample.axes].append(score)
    is_rate = (
        not statistic.is_scale
        and statistic.aggregation is None
        and all(score.value in (0, 1, None) for scores in by_condition.values() for score in scores)
    )
    for (arm, axes), scores in by_condition.items():
        scored = [score for score in scores if score.value is not None]
        estimate = (
            _mean(scored, statistic, is_rate) if statistic.aggregation is None else _other(scored, statistic)
        )
        trials = {score.trial for score in scored}
        unscored = {score.trial for score in scores if score.value is None}
        yield metric_estimate(statistic.name, arm, axes, estimate, len(trials), len(unscored), is_rate)


def metric_estimate(
    metric: str, arm: str, axes: Axes, estimate: Estimate, n: int, n_unscored: int = 0, is_rate: bool = False
) -> MetricEstimate:
    counts = {"n": n, "n_unscored": n_unscored}
    return MetricEstimate(
        metric=metric, arm=arm, axes=axes, is_rate=is_rate, **interval_of(estimate), **counts
    )


def _mean(scores: Sequence[_Score], statistic: Statistic, is_rate: bool) -> Estimate:
    """Every sample counts in the value, but identical trials are one observation in its interval."""
    sizes = Counter(score.task for score in scores)
    by_trial = defaultdict(list)
    for score in scores:
        by_trial[score.trial].append(score)
    values, clusters, weights = [], [], []
    for same in by_trial.values():
        shares = [1.0 if statistic.weight_by_size else 1 / sizes[score.task] for score in same]
        values.append(fmean([score.value for score in same], shares))
        clusters.append(same[0].cluster)
        weights.append(sum(shares))
    return mean_estimate(values, clusters, is_rate, weights)


def _other(scores: Sequence[_Score], statistic: Statistic) -> Estimate:
    clusters = merged_clusters((score.trial, score.cluster) for score in scores)
    # These read the whole corpus again for every resample.
    resamples = (
        _RESAMPLES_OF_TEXT if statistic.metric.partition(",")[0] in ("bleu", "chrf", "ter") else RESAMPLES
    )
    if len({score.task for score in scores}) == 1:
        values = [score.value for score in scores]
        return bootstrap_estimate(
            values, clusters, partial(_aggregated, statistic, scores[0].task), resamples
        )
    return bootstrap_estimate(scores, clusters, partial(_mean_over_tasks, statistic), resamples)


def _aggregated(statistic: Statistic, task: str, values: list[Any]) -> float:
    assert statistic.aggregation is not None
    try:
        return (statistic.by_task[task] if statistic.by_task else statistic.aggregation)(values)
    except OverflowError:
        return math.inf


def _mean_over_tasks(statistic: Statistic, scores: list[_Score]) -> float:
    by_task = defaultdict(list)
    for score in scores:
        by_task[score.task].append(score.value)
    weights = [len(values) if statistic.weight_by_size else 1 for values in by_task.values()]
    return fmean([_aggregated(statistic, task, values) for task, values in by_task.items()], weights)
