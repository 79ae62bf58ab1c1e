"""The difference of the two sides' means."""

import numpy as np
from numpy.typing import NDArray

from steering_harness.vectors.methods._protocol import FitContext, Method


class MeanDiff(Method):
    takes_arrays = True
    has_mean_difference_length = True

    def fit(self, context: FitContext) -> NDArray[np.float64]:
        sides = context.positive, context.negative
        positive, negative = (side.mean(axis=0, dtype=np.float64) for side in sides)
        return np.asarray(positive - negative)


PLUGIN = MeanDiff()
