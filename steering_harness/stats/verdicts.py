"""Is a direction a lever, an artefact or a readout? The rules, on numbers alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Literal

from steering_harness.stats.directions import RandomEffects
from steering_harness.stats.paired import LEVEL, Difference, holm

MIN_DIRECTIONS = 19
_ENOUGH_UNCHANGED, _ENOUGH_CHANGED = 35, 10
_MOST_UNSCORED = 0.2
_USUAL_SPREADS = 1.5


@dataclass(frozen=True)
class Dose:
    strength: float
    degraded: bool
    effect: Difference
    random: RandomEffects | None
    when_coherent: Difference
    """Gibberish counts as no change in `effect`, which must not pass for evidence of none."""
    scored: int = 0
    unscored: int = 0
    random_incoherent: float = 0.0

    def is_within(self, margin: float) -> bool:
        found = self.when_coherent
        # Scores that seldom change give a narrow interval, however few they are.
        is_enough = found.clusters >= _ENOUGH_UNCHANGED or found.up + found.down >= _ENOUGH_CHANGED
        is_whole = self.unscored <= _MOST_UNSCORED * (self.scored + self.unscored)
        limits = found.estimate.low, found.estimate.high
        # A scale on which nothing changed has no limits.
        is_inside = all(abs(limit) < margin for limit in limits if limit is not None)
        return is_enough and is_whole and is_inside and (None not in limits or found.up + found.down == 0)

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
    largest_first = sorted(usable, key=lambda dose: -abs(dose.size))
    if series.headroom is not None and series.headroom <= series.margin + 1e-9:
        return Finding("inconclusive", "no_headroom", next(iter(largest_first), None))
    if not usable:
        return Finding("inconclusive", "degraded")
    moving = [
        dose for dose in largest_first if _is_significant(dose.effect) and abs(dose.size) >= series.margin
    ]
    compared = [dose for dose in moving if dose.random and dose.random.count >= MIN_DIRECTIONS]
    if lever := next(filter(_stands_out, compared), None):
        return Finding("lever", dose=lever)
    # A weaker strength may stand out although its effect is too small to matter.
    if compared and all(map(_is_typical, compared)) and not any(map(_stands_out, usable)):
        return Finding("artefact", dose=compared[0])
    is_equivalent = all(dose.is_within(series.margin) for dose in usable)
    if is_equivalent and series.can_be_readout:
        return Finding("readout", dose=largest_first[0], is_equivalent=True)
    return Finding("inconclusive", "too_few", (moving or largest_first)[0], is_equivalent)


def _is_significant(difference: Difference) -> bool:
    return difference.p is not None and difference.p <= LEVEL


def _stands_out(dose: Dose) -> bool:
    return dose.random is not None and _is_significant(dose.random.excess) and not _is_typical(dose)


def _is_typical(dose: Dose) -> bool:
    """Whether random directions do half as much on average, or differ enough to do as much quite often."""
    if (random := dose.random) is None:
        return False
    mean, size = random.mean * (1 if dose.size > 0 else -1), abs(dose.size)
    return mean >= size / 2 or mean + _USUAL_SPREADS * (random.spread or 0) >= size
