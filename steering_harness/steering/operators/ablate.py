"""Removes a share of a state's part along the vector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import along, unit
from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class Ablate(Operator):
    rests_at_zero = True
    is_monotonic = True
    removes_concept = True
    largest_strength = 1.0

    def __call__(self, states: Tensor, vectors: Tensor, shares: Tensor) -> Tensor:
        directions = unit(vectors)
        return states - shares * along(states, directions) * directions

    def caution(self, strength: float) -> str | None:
        return None if 0 <= strength <= 1 else "ablates a share outside 0 to 1, which reverses or amplifies"


PLUGIN = Ablate()
