"""Is a direction a lever, an artefact or a readout? The rules, on numbers alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from steering_harness.stats.directions import RandomEffects
from steering_harness.stats.paired import Difference, holm

LEVEL = 0.05
MIN_DIRECTIONS = 19


@dataclass(frozen=True)
class Dose:
    strength: float
    degraded: bool
    effect: Difference
    random: RandomEffects | None

    @property
    def size(self) -> float:
        return self.effect.estimate.value or 0.0


@dataclass(frozen=True)
class Series:
    """One direction, steered one way with one sign."""

    doses: Sequence[Dose]
    margin: float
    headroom: float | None
    """How far the clean model's score can move in the way that is expected."""
    can_be_readout: bool
    """Whether the direction is decodable and the positive control works."""

    @property
    def usable(self) -> list[Dose]:
        """From the weakest up to the point where text degrades."""
        return list(
            takewhile(lambda dose: not dose.degraded, sorted(self.doses, key=lambda dose: abs(dose.strength)))
        )


@dataclass(frozen=True)
class Finding:
    verdict: Literal["lever", "artefact", "readout", "inconclusive"]
    reason: Literal["no_headroom", "too_few", "degraded"] | None = None
    dose: Dose | None = None
    """The one that decides, with corrected p-values."""
    is_equivalent: bool = False


def decide(family: Sequence[Series]) -> list[Finding]:
    """All the tests are corrected together, so that a null direction is seldom a lever in any series."""
    doses = [dose for series in family for dose in series.usable]
    moved = holm([dose.effect.p for dose in doses])
    beyond = holm([dose.random.excess.p if dose.random else None for dose in doses])
    corrected = (
        replace(
            dose,
            effect=replace(dose.effect, p=first),
            random=dose.random and replace(dose.random, excess=replace(dose.random.excess, p=second)),
        )
        for dose, first, second in zip(doses, moved, beyond, strict=True)
    )
    return [_finding(series, [next(corrected) for _ in series.usable]) for series in family]


def _finding(series: Series, usable: list[Dose]) -> Finding:
    if series.headroom is not None and series.headroom <= series.margin + 1e-9:
        return Finding("inconclusive", "no_headroom")
    if not usable:
        return Finding("inconclusive", "degraded")
    largest_first = sorted(usable, key=lambda dose: -abs(dose.size))
    moving = [
        dose for dose in largest_first if _is_significant(dose.effect) and abs(dose.size) >= series.margin
    ]
    compared = [(dose, dose.random) for dose in moving if dose.random and dose.random.count >= MIN_DIRECTIONS]
    for dose, random in compared:
        if (
            _is_significant(random.excess)
            and dose.size * (dose.size - random.mean) > 0
            and not _is_typical(dose, random)
        ):
            return Finding("lever", dose=dose)
    if compared and all(_is_typical(dose, random) for dose, random in compared):
        return Finding("artefact", dose=compared[0][0])
    is_equivalent = all(
        limit is not None and abs(limit) < series.margin
        for dose in usable
        for limit in (dose.effect.estimate.low, dose.effect.estimate.high)
    )
    if is_equivalent and series.can_be_readout:
        return Finding("readout", dose=largest_first[0], is_equivalent=True)
    return Finding("inconclusive", "too_few", (moving or largest_first)[0], is_equivalent)


def _is_significant(difference: Difference) -> bool:
    return difference.p is not None and difference.p <= LEVEL


def _is_typical(dose: Dose, random: RandomEffects) -> bool:
    """Whether a random direction, one standard deviation above their mean, does at least half as much."""
    return random.mean * (1 if dose.size > 0 else -1) + random.spread >= abs(dose.size) / 2
