"""Random vectors to compare a real one with."""

import numpy as np
from numpy.typing import NDArray

from steering_harness.steering.intervention import Vector
from steering_harness.vectors.methods import Activations


def norm_matched_gaussian(vector: Vector, seed: int) -> Vector:
    """A direction drawn from `seed`, as long as `vector`."""
    return _as_long_as(vector, np.random.default_rng(seed).standard_normal(len(vector)))


def norm_matched_on_manifold(vector: Vector, activations: Activations, seed: int) -> Vector:
    """A draw from the zero-mean Gaussian with the covariance of `activations`, as long as `vector`."""
    centred = activations - activations.mean(axis=0, dtype=np.float64)
    return _as_long_as(vector, np.random.default_rng(seed).standard_normal(len(centred)) @ centred)


def _as_long_as(vector: Vector, direction: NDArray[np.float64]) -> Vector:
    return (direction * (np.linalg.norm(vector) / np.linalg.norm(direction))).astype(np.float32)
