"""Norms, projections and turns of rows [tokens, width]."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

ROUNDING = 1e-6
"""A part of a state that is this small beside the whole is rounding error, and has no direction."""


def norm(rows: Tensor) -> Tensor:
    norms: Tensor = rows.norm(dim=-1, keepdim=True)
    return norms


def unit(rows: Tensor) -> Tensor:
    return rows / norm(rows).clamp_min(1e-30)


def along(states: Tensor, directions: Tensor) -> Tensor:
    return (states * directions).sum(-1, keepdim=True)


def across(states: Tensor, directions: Tensor) -> Tensor:
    return states - along(states, directions) * directions


def sine(cosines: Tensor) -> Tensor:
    return ((1 - cosines) * (1 + cosines)).sqrt()


def turned(states: Tensor, directions: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """A state on the vector's line could turn any way, and takes the axis that is furthest from it."""
    rest, norms = across(states, directions), norm(states)
    axis = directions.new_zeros(directions.shape).scatter(-1, directions.abs().argmin(-1, keepdim=True), 1)
    sideways = unit(across(rest.where(norm(rest) > ROUNDING * norms, axis), directions))
    return norms * (cosines * directions + sines * sideways)
