"""Sets a state's part along the vector to strength × vector."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import across, unit
from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class Clamp(Operator):
    is_monotonic = True
    sets_projection = True

    def __call__(self, states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
        return across(states, unit(vectors)) + strengths * vectors


PLUGIN = Clamp()
