"""Intervals for observations that lie on a grid of two factors, such as concepts and prompts."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from steering_harness.stats.estimate import Estimate
from steering_harness.stats.intervals import Floats, numbered, wilson

RESAMPLES = 2000


class CrossedBootstrap:
    """Resamples both factors independently (Owen's pigeonhole bootstrap), which errs on the wide side."""

    def __init__(self, first: Sequence[Hashable], second: Sequence[Hashable]) -> None:
        cells, self._cell_of = np.unique([numbered(first), numbered(second)], axis=1, return_inverse=True)
        random = np.random.default_rng(0)
        self._weights = np.ones((1 + RESAMPLES, cells.shape[1]))
        for levels in cells:
            count = levels.max() + 1
            self._weights[1:] *= random.multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, levels]
        self._can_vary = cells.shape[1] > 1

    def totals(self, values: Floats) -> Floats:
        """Sums over the observations: first of the data, and then of each resample."""
        by_cell = np.zeros((self._weights.shape[1], *values.shape[1:]))
        np.add.at(by_cell, self._cell_of.ravel(), values)
        return np.tensordot(self._weights, by_cell, axes=1)

    def estimate(self, statistics: Floats) -> Estimate:
        """From a statistic of each of the `totals`. Resamples on which it is undefined are left out."""
        value, draws = statistics[0], statistics[1:][np.isfinite(statistics[1:])]
        if not np.isfinite(value) or not self._can_vary:
            return Estimate(float(value) if np.isfinite(value) else None)
        return Estimate(float(value), float(draws.std()), *np.quantile(draws, [0.025, 0.975]).tolist())

    def ratio(self, above: Floats, below: Floats) -> Estimate:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimate(self.totals(above) / self.totals(below))

    def rate(self, hits: Floats, chances: Floats) -> Estimate:
        """No resample has an outcome that the data lack, so it is at least as wide as Wilson's interval."""
        found = self.ratio(hits, chances)
        if found.value is None or found.low is None or found.high is None:
            return found
        low, high = wilson(found.value, float(chances.sum()))
        return replace(found, low=min(found.low, low), high=max(found.high, high))
