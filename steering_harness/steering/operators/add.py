"""Adds strength × vector (CAA)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.steering.operators._protocol import Operator

if TYPE_CHECKING:
    from torch import Tensor


class Add(Operator):
    rests_at_zero = True
    is_additive = True
    is_monotonic = True

    def __call__(self, states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
        return states + strengths * vectors


PLUGIN = Add()
