"""Operators map float32 states [n, width], vectors [n, width] and strengths [n, 1] to new states."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Operator:
    apply: Callable[[Tensor, Tensor, Tensor], Tensor]
    neutral_strength: float | None
    """The strength at which the operator changes nothing, if it has one."""


def add(states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
    return states + strengths * vectors


OPERATORS = {"add": Operator(add, neutral_strength=0.0)}
