"""Random vectors to compare a real one with."""

import numpy as np

from steering_harness.steering.intervention import Vector


def norm_matched_gaussian(vector: Vector, seed: int) -> Vector:
    """A direction drawn from `seed`, as long as `vector`."""
    direction = np.random.default_rng(seed).standard_normal(len(vector))
    scaled = direction * (np.linalg.norm(vector) / np.linalg.norm(direction))
    return scaled.astype(np.float32)
