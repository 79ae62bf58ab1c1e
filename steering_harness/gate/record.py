"""The outcome of the gate, and the form in which `compare` returns and writes it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from steering_harness.gate.changes import Change
from steering_harness.gate.statuses import Status, Tolerances
from steering_harness.results.estimates import Interval, interval_of

FORMAT_VERSION = 1

Dates = Mapping[str, Sequence[str]]
"""Of each model's runs."""


@dataclass(frozen=True)
class CheckedChange:
    status: Status
    model: str
    change: Change

    @property
    def difference(self) -> Interval:
        return Interval(**interval_of(self.change.difference))

    def as_saved(self) -> dict[str, Any]:
        change = asdict(self.change) | {"difference": self.difference.as_saved()}
        return {"status": self.status, "model": self.model, **change}


@dataclass(frozen=True)
class Comparison:
    passed: bool
    baseline: Dates
    new: Dates
    differing: Sequence[str]
    """What makes the answers differ as a matter of course, such as the weights or the seed."""
    tolerances: Tolerances
    changes: Sequence[CheckedChange]
    """The gravest first."""

    def as_saved(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "passed": self.passed,
            "baseline": self.baseline,
            "new": self.new,
            "differing": self.differing,
            "tolerance": {"usual": self.tolerances.usual, **self.tolerances.by_metric},
            "changes": [change.as_saved() for change in self.changes],
        }
