"""Which changes fail the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from steering_harness.gate.changes import Change
from steering_harness.stats.paired import holm

USUAL_TOLERANCE = 0.02
MOST_NEWLY_UNSCORED = 0.02

Status = Literal[
    "missing",
    "unscored",
    "regression",
    "changed",
    "improvement",
    "could be chance",
    "undefined",
    "within tolerance",
]
STATUSES: tuple[Status, ...] = get_args(Status)
"""The gravest first."""
FAILING = "missing", "unscored", "regression", "changed"
FAILING_ANY_CHANGE = *FAILING, "improvement", "could be chance"


@dataclass(frozen=True)
class Tolerances:
    usual: float = USUAL_TOLERANCE
    by_metric: Mapping[str, float] = field(default_factory=dict)

    def of(self, change: Change) -> float:
        return self.by_metric.get(change.metric, self.usual)


def statuses(changes: Sequence[Change], tolerances: Tolerances, should_repeat: bool) -> list[Status]:
    """For one task. If the run `should_repeat` the baseline exactly, no change is put down to chance."""
    # A figure in which no trial changed cannot be significant, and so takes nothing from the others.
    corrected = holm([change.p if change.pairs_changed else None for change in changes])
    return [
        _status(c, tolerances.of(c), should_repeat or _is_clear(c, p))
        for c, p in zip(changes, corrected, strict=True)
    ]


def _is_clear(change: Change, p: float | None) -> bool:
    low, high = change.difference.low, change.difference.high
    if change.pairs and not change.pairs_changed:
        return False
    return p < 0.05 if p is not None else low is None or high is None or low * high > 0


def _status(change: Change, tolerance: float, is_real: bool) -> Status:
    size = change.difference.value
    if change.missing:
        return "missing"
    if change.is_undefined:
        return "undefined"
    if size is None or change.newly_unscored > MOST_NEWLY_UNSCORED:
        return "unscored"
    # Above 1, as for a perplexity, the tolerance is relative.
    if abs(size) <= tolerance * max(1, abs(change.baseline or 0)) + 1e-9:
        return "within tolerance"
    if not is_real:
        return "could be chance"
    if change.higher_is_better is None:
        return "changed"
    return "improvement" if (size > 0) == change.higher_is_better else "regression"
