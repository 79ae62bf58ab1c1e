"""Removes a share of a state's part along the vector, and keeps its norm."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.steering.operators._geometry import ROUNDING, norm, unit
from steering_harness.steering.operators.ablate import Ablate

if TYPE_CHECKING:
    from torch import Tensor


class AblateRenorm(Ablate):
    def __call__(self, states: Tensor, vectors: Tensor, shares: Tensor) -> Tensor:
        """A state of which nothing is left becomes zero: to keep its norm would be to keep the direction."""
        rest, norms = super().__call__(states, vectors, shares), norm(states)
        return (norms * unit(rest)).where(norm(rest) > ROUNDING * norms, 0)


PLUGIN = AblateRenorm()
