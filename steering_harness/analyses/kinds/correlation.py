"""Pearson's r between two metrics' means, with a point for each value of one axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from steering_harness.analyses.protocol import Analysis
from steering_harness.results.axes import Axes
from steering_harness.results.estimates import MetricEstimate
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import (
    Floats,
    bootstrap_estimate,
    without_copies,
)
from steering_harness.stats.separation import pearson
from steering_harness.summary.estimates import RESAMPLES, metric_estimate
from steering_harness.summary.statistic import Statistic


class Correlation(Analysis):
    needs_steering = True

    metrics: tuple[str, str]
    across: Literal["layer", "strength", "norm_scale", "operator", "positions", "method", "adapter_scale"]

    def metrics_read(self) -> list[str]:
        return list(self.metrics)

    def summarise(
        self, samples: Sequence[Sample], statistics: Sequence[Statistic]
    ) -> Iterator[MetricEstimate]:
        self.check_numbers(samples)
        groups = defaultdict(list)
        for sample in samples:
            if sample.arm == "steered" and all(metric in sample.scores for metric in self.metrics):
                groups[sample.axes.changed(**{self.across: None})].append(sample)
        return (self._correlation(axes, own) for axes, own in groups.items())

    def _correlation(self, axes: Axes, samples: Sequence[Sample]) -> MetricEstimate:
        metrics, across = self.metrics, self.across
        points = {value: index for index, value in enumerate(dict.fromkeys(s.axes[across] for s in samples))}
        scored = [each for each in samples if all(each.scores[metric] is not None for metric in metrics)]
        # For each cluster and point: the count, and each metric's sum.
        totals: dict[str, Floats] = defaultdict(partial(np.zeros, (len(points), 3)))
        clusters = without_copies([(each.trial, each.cluster) for each in scored])
        for cluster, each in zip(clusters, scored, strict=True):
            totals[cluster][points[each.axes[across]]] += [1, *(each.scores[metric] for metric in metrics)]
        estimate = bootstrap_estimate(list(totals.values()), list(totals), _between_means, RESAMPLES)
        if estimate.low is not None and estimate.high is not None:
            estimate = replace(estimate, low=max(estimate.low, -1.0), high=min(estimate.high, 1.0))
        seen = len({each.axes[across] for each in scored})
        return metric_estimate("correlation", "steered", axes, estimate, seen, len(points) - seen)


def _between_means(totals: list[Floats]) -> float:
    counts, first, second = np.sum(totals, axis=0).T
    seen = counts > 0
    return pearson(first[seen] / counts[seen], second[seen] / counts[seen])


PLUGIN = Correlation
