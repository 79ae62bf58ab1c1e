"""Moves a state along the vector until it has the given concept score (CAA-m)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import across, norm, sine, unit
from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class AddToScore(Operator):
    is_monotonic = True
    sets_score = True

    def __call__(self, states: Tensor, vectors: Tensor, scores: Tensor) -> Tensor:
        directions = unit(vectors)
        rest = across(states, directions)
        return rest + norm(rest) * scores / sine(scores) * directions

    def fault(self, strength: float) -> str | None:
        if 1 <= abs(strength) < math.inf:
            return f"add_to_score needs a concept score strictly between -1 and 1, not {strength:g}"
        return super().fault(strength)


PLUGIN = AddToScore()
