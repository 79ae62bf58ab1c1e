"""A seeded Gaussian direction."""

import numpy as np

from steering_harness.vectors.methods._direction import DirectionMethod, Floats


class RandomDirection(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        return np.random.default_rng(seed).standard_normal(positive.shape[1:])


PLUGIN = RandomDirection()
