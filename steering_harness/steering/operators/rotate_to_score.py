"""Turns a state until it has the given concept score (S, and SN with a norm scale)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import sine, turned, unit
from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class RotateToScore(Operator):
    is_monotonic = True
    sets_score = True
    takes_norm_scale = True

    def __call__(self, states: Tensor, vectors: Tensor, scores: Tensor) -> Tensor:
        return turned(states, unit(vectors), scores, sine(scores))


PLUGIN = RotateToScore()
