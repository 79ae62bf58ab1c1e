"""The analyses that compare saved scores across arms or along a sweep, so rescoring renews them too."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steering_harness.analyses.kinds._against_clean import AGAINST_CLEAN, against_clean
from steering_harness.base.errors import InputError
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import (
    Estimate,
    Floats,
    bootstrap_estimate,
    effective_size,
    without_copies,
)
from steering_harness.stats.separation import auroc, auroc_estimate, d_prime, pearson
from steering_harness.summary.estimates import RESAMPLES, MetricEstimate

_Axes = tuple[tuple[str, Any], ...]


def comparisons(
    analyses: Sequence[Mapping[str, Any]], samples: Sequence[Sample], metric_specs: Sequence[MetricSpec]
) -> Iterator[MetricEstimate]:
    for analysis in analyses:
        if analysis["analysis"] in AGAINST_CLEAN:
            yield from against_clean(analysis, samples, metric_specs)
        elif analysis["analysis"] == "discrimination":
            _check_numbers([analysis["metric"]], samples)
            yield from _discrimination(analysis["metric"], samples)
        elif analysis["analysis"] == "correlation":
            _check_numbers(analysis["metrics"], samples)
            yield from _correlation(analysis["metrics"], analysis["across"], samples)


def _check_numbers(metrics: Sequence[str], samples: Sequence[Sample]) -> None:
    """What a task's own `process_results` gives is known only once it has run."""
    for metric in metrics:
        if not all(isinstance(sample.scores.get(metric), int | float | None) for sample in samples):
            raise InputError(f"analyses: {metric} must be a number for each document")


def _discrimination(metric: str, samples: Sequence[Sample]) -> Iterator[MetricEstimate]:
    """How well the metric tells each steered condition from each control arm under the same condition."""
    groups: dict[str, dict[_Axes, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        if metric in sample.scores:
            groups[sample.arm][tuple(sample.axes.items())].append(sample)
    for axes, steered in groups.pop("steered", {}).items():
        for arm, conditions in groups.items():
            control = [s for own, rows in conditions.items() if _stands_beside(own, axes) for s in rows]
            for name, estimate in _separation(metric, steered, control).items() if control else ():
                metric_spec = MetricSpec(f"{name}_vs_{arm}", metric)
                yield MetricEstimate(metric_spec, "steered", dict(axes), estimate, *_counts(steered, metric))


def _separation(metric: str, *arms: Sequence[Sample]) -> dict[str, Estimate]:
    scored = [[sample for sample in arm if sample.scores[metric] is not None] for arm in arms]
    items = [(side, sample.scores[metric]) for side, arm in enumerate(scored) for sample in arm]
    clusters = without_copies([(sample.trial, sample.cluster) for arm in scored for sample in arm])
    # Identical trials are one observation.
    sizes = [
        effective_size(list({sample.trial: sample.cluster for sample in arm}.values())) for arm in scored
    ]
    return {
        "auroc": auroc_estimate(_between_arms(auroc, items), *sizes),
        "d_prime": bootstrap_estimate(items, clusters, partial(_between_arms, d_prime), RESAMPLES),
    }


def _stands_beside(control: _Axes, steered: _Axes) -> bool:
    """A clean arm stands beside every steering, and random directions are pooled."""
    own, other = dict(control), dict(steered)
    compared = ["adapter_scale"] if own["layer"] is None else set(own) - {"direction"}
    return all(own[axis] == other.get(axis) for axis in compared)


def _between_arms(statistic: Callable[[Floats, Floats], float], items: list[tuple[int, float]]) -> float:
    side, values = np.array(items, dtype=np.float64).reshape(-1, 2).T
    return statistic(values[side == 0], values[side == 1])


def _correlation(metrics: Sequence[str], across: str, samples: Sequence[Sample]) -> Iterator[MetricEstimate]:
    """Pearson's r between two metrics' means, with a point for each value of one axis."""
    groups = defaultdict(list)
    for sample in samples:
        if sample.arm == "steered" and all(metric in sample.scores for metric in metrics):
            groups[tuple((sample.axes | {across: None}).items())].append(sample)
    for axes, rows in groups.items():
        points = {value: index for index, value in enumerate(dict.fromkeys(s.axes[across] for s in rows))}
        scored = [row for row in rows if all(row.scores[metric] is not None for metric in metrics)]
        # For each cluster and point: the count, and each metric's sum.
        totals: dict[str, Floats] = defaultdict(partial(np.zeros, (len(points), 3)))
        clusters = without_copies([(row.trial, row.cluster) for row in scored])
        for cluster, row in zip(clusters, scored, strict=True):
            totals[cluster][points[row.axes[across]]] += [1, *(row.scores[metric] for metric in metrics)]
        estimate = bootstrap_estimate(list(totals.values()), list(totals), _between_means, RESAMPLES)
        if estimate.low is not None and estimate.high is not None:
            estimate = replace(estimate, low=max(estimate.low, -1.0), high=min(estimate.high, 1.0))
        metric_spec = MetricSpec("correlation", "correlation")
        seen = len({row.axes[across] for row in scored})
        yield MetricEstimate(metric_spec, "steered", dict(axes), estimate, seen, len(points) - seen)


def _between_means(totals: list[Floats]) -> float:
    counts, first, second = np.sum(totals, axis=0).T
    seen = counts > 0
    return pearson(first[seen] / counts[seen], second[seen] / counts[seen])


def _counts(samples: Sequence[Sample], metric: str) -> tuple[int, int]:
    """Distinct trials that are scored, and that are not."""
    unscored = {sample.trial for sample in samples if sample.scores[metric] is None}
    return len({sample.trial for sample in samples} - unscored), len(unscored)
