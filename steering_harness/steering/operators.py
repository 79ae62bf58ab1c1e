"""Operators map float32 states [n, width], vectors [n, width] and strengths [n, 1] to new states.

A state's concept score is its cosine to the vector. The first five operators are those of "A Geometric
Account of Activation Steering through Angle–Norm Decomposition" (arXiv 2606.06735).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from torch import Tensor

_ROUNDING = 1e-6
"""A part of a state that is this small beside the whole is rounding error, and has no direction."""


def add(states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
    return states + strengths * vectors


def add_renorm(states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
    """A sum that cancels has no direction, so that state stays as it is."""
    moved, norms = add(states, vectors, strengths), _norm(states)
    return (norms * _unit(moved)).where(_norm(moved) > _ROUNDING * norms, states)


def add_to_score(states: Tensor, vectors: Tensor, scores: Tensor) -> Tensor:
    directions = _unit(vectors)
    rest = _across(states, directions)
    return rest + _norm(rest) * scores / _sine(scores) * directions


def rotate(states: Tensor, vectors: Tensor, angles: Tensor) -> Tensor:
    """Stops on reaching the vector or, with a negative angle, its opposite."""
    directions = _unit(vectors)
    before = _norm(_across(states, directions)).atan2(_along(states, directions))
    after = (before - angles).clamp(0, math.pi)
    return _turned(states, directions, after.cos(), after.sin())


def rotate_to_score(states: Tensor, vectors: Tensor, scores: Tensor) -> Tensor:
    return _turned(states, _unit(vectors), scores, _sine(scores))


def ablate(states: Tensor, vectors: Tensor, shares: Tensor) -> Tensor:
    directions = _unit(vectors)
    return states - shares * _along(states, directions) * directions


def ablate_renorm(states: Tensor, vectors: Tensor, shares: Tensor) -> Tensor:
    """A state of which nothing is left becomes zero: to keep its norm would be to keep the direction."""
    rest, norms = ablate(states, vectors, shares), _norm(states)
    return (norms * _unit(rest)).where(_norm(rest) > _ROUNDING * norms, 0)


def clamp(states: Tensor, vectors: Tensor, strengths: Tensor) -> Tensor:
    """The part of the state along the vector becomes strength × vector."""
    return add(_across(states, _unit(vectors)), vectors, strengths)


def _turned(states: Tensor, directions: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """A state on the vector's line could turn any way, and takes the axis that is furthest from it."""
    rest, norms = _across(states, directions), _norm(states)
    axis = directions.new_zeros(directions.shape).scatter(-1, directions.abs().argmin(-1, keepdim=True), 1)
    sideways = _unit(_across(rest.where(_norm(rest) > _ROUNDING * norms, axis), directions))
    return norms * (cosines * directions + sines * sideways)


def _norm(rows: Tensor) -> Tensor:
    norms: Tensor = rows.norm(dim=-1, keepdim=True)
    return norms


def _unit(rows: Tensor) -> Tensor:
    return rows / _norm(rows).clamp_min(1e-30)


def _along(states: Tensor, directions: Tensor) -> Tensor:
    return (states * directions).sum(-1, keepdim=True)


def _across(states: Tensor, directions: Tensor) -> Tensor:
    return states - _along(states, directions) * directions


def _sine(cosines: Tensor) -> Tensor:
    return ((1 - cosines) * (1 + cosines)).sqrt()


@dataclass(frozen=True)
class Operator:
    apply: Callable[[Tensor, Tensor, Tensor], Tensor]
    strength_is: Literal["multiple", "projection", "score", "angle", "share"]

    @property
    def rests_at_zero(self) -> bool:
        """Whether strength 0 changes nothing."""
        return self.strength_is not in ("projection", "score")

    def fault(self, strength: float) -> str | None:
        if not math.isfinite(strength):
            return f"strength {strength} is not a finite number"
        if self.apply is add_to_score and abs(strength) >= 1:
            return f"add_to_score needs a concept score strictly between -1 and 1, not {strength:g}"
        if self.strength_is == "score" and abs(strength) > 1:
            return f"a concept score is a cosine, from -1 to 1, not {strength:g}"
        return None


OPERATORS = {
    "add": Operator(add, "multiple"),
    "add_renorm": Operator(add_renorm, "multiple"),
    "add_to_score": Operator(add_to_score, "score"),
    "rotate": Operator(rotate, "angle"),
    "rotate_to_score": Operator(rotate_to_score, "score"),
    "ablate": Operator(ablate, "share"),
    "ablate_renorm": Operator(ablate_renorm, "share"),
    "clamp": Operator(clamp, "projection"),
}
TAKES_NORM_SCALE = "rotate_to_score"
