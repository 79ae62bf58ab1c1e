"""Finds where to look for a calibration's goal, for an operator whose strength could mean anything."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

Measure = Callable[[Sequence[float]], list[float]]
"""The mean concept score or KL divergence at each strength."""

_NO_DIVERGENCE = 1e-6
_ZOOMS = 4


@dataclass(frozen=True)
class Bracket:
    """Two strengths between which the goal is met."""

    low: float
    high: float
    remark: str | None = None
    """What the user should know about the choice."""


def strengths_to_scan(state_norm: float, vector_norm: float) -> list[float]:
    """Steps of 1, 2, 5 that cover a share, an angle, a multiple of the vector, and a projection on it."""
    usual = 1, state_norm / vector_norm, state_norm, state_norm * vector_norm
    powers = range(math.floor(math.log10(min(usual))) - 1, math.ceil(math.log10(max(usual))) + 1)
    positive = [float(f"{digit}e{power}") for power in powers for digit in (1, 2, 5)]
    return sorted([0.0, *positive, *(-each for each in positive)])


def bracket_of_score(goal: float, strengths: Sequence[float], measure: Measure) -> Bracket | None:
    """Of several, the one nearest to strength 0."""
    crossings = _crossings(goal, strengths, measure(strengths))
    return _first(sorted(crossings, key=lambda ends: min(map(abs, ends))), "0")


def bracket_of_kl(goal: float, strengths: Sequence[float], measure: Measure) -> Bracket | None:
    """The first above the strength that disturbs the model least or, for a negative goal, below it."""
    size = max(abs(goal), _NO_DIVERGENCE)
    strengths, divergences, least = _around_least_divergence(size, strengths, measure)
    if divergences[least] > size:
        return None
    if goal == 0:
        return Bracket(strengths[least], strengths[least])
    # A cap, for one, does nothing at high strengths, and so has only one way to go.
    only_lowers = goal > 0 and max(divergences[least:]) <= divergences[least] + 0.01 * size
    side = slice(least, None, -1 if goal < 0 or only_lowers else 1)
    found = _first(_crossings(size, strengths[side], divergences[side]), f"{strengths[least]:g}")
    if found and only_lowers and not found.remark:
        return Bracket(found.low, found.high, "is met by lowering the strength, as high ones change nothing")
    return found


def _around_least_divergence(
    size: float, strengths: Sequence[float], measure: Measure
) -> tuple[list[float], list[float], int]:
    """More strengths are tried there until one disturbs the model by less than `size`."""
    curve: dict[float, float] = {}
    for _ in range(1 + _ZOOMS):
        curve |= zip(strengths, np.nan_to_num(measure(strengths), nan=math.inf).tolist(), strict=True)
        tried, lowest = sorted(curve), min(curve.values())
        least = tried.index(min((each for each in tried if curve[each] <= lowest + _NO_DIVERGENCE), key=abs))
        if lowest <= size:
            break
        strengths = np.linspace(tried[max(least - 1, 0)], tried[min(least + 1, len(tried) - 1)], 9).tolist()
    return tried, [curve[each] for each in tried], least


def _crossings(goal: float, strengths: Sequence[float], values: Sequence[float]) -> list[list[float]]:
    return [
        sorted(strengths[index : index + 2])
        for index in range(len(values) - 1)
        if values[index] < goal <= values[index + 1] or values[index + 1] < goal <= values[index]
    ]


def _first(crossings: Sequence[Sequence[float]], origin: str) -> Bracket | None:
    if not crossings:
        return None
    remark = f"is met at several strengths, and the one nearest to {origin} is taken"
    return Bracket(crossings[0][0], crossings[0][1], remark if len(crossings) > 1 else None)
