"""Turns a state towards the vector, by an angle in radians (AS)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import across, along, norm, turned, unit
from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class Rotate(Operator):
    rests_at_zero = True
    is_monotonic = True
    largest_strength = 0.999 * math.pi

    def __call__(self, states: Tensor, vectors: Tensor, angles: Tensor) -> Tensor:
        """Stops on reaching the vector or, with a negative angle, its opposite."""
        directions = unit(vectors)
        before = norm(across(states, directions)).atan2(along(states, directions))
        after = (before - angles).clamp(0, math.pi)
        return turned(states, directions, after.cos(), after.sin())


PLUGIN = Rotate()
