"""Adds strength × vector, and keeps the state's norm (CAA-r)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import ROUNDING, norm, unit
from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class AddRenorm(Operator):
    rests_at_zero = True
    is_monotonic = True

    def __call__(self, states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
        """A sum that cancels has no direction, so that state stays as it is."""
        moved, norms = states + strengths * vectors, norm(states)
        return (norms * unit(moved)).where(norm(moved) > ROUNDING * norms, states)


PLUGIN = AddRenorm()
