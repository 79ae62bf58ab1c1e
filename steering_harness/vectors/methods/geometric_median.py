"""The difference of the two sides' geometric medians."""

import numpy as np

from steering_harness.vectors.methods._direction import DirectionMethod, Floats

_WEISZFELD_STEPS, _WEISZFELD_TOLERANCE = 100, 1e-5


class GeometricMedian(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        return _median(positive) - _median(negative)


def _median(points: Floats) -> Floats:
    median: Floats = points.mean(axis=0)
    for _ in range(_WEISZFELD_STEPS):
        distances = np.maximum(np.linalg.norm(points - median, axis=1), 1e-12)
        median, last = np.average(points, axis=0, weights=1 / distances), median
        if np.linalg.norm(median - last) < _WEISZFELD_TOLERANCE:
            break
    return median


PLUGIN = GeometricMedian()
