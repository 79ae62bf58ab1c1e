"""What every judge is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Case:
    prompt: str
    response: str
    targets: tuple[str, ...] = ()
    """The document's target and its aliases."""


@dataclass(frozen=True)
class Verdict:
    scores: Mapping[str, float | None]
    """A value for each of the judge's metrics. None is unscored, which is never the same as 0."""
    reason: str


class Judge(Protocol):
    @property
    def metrics(self) -> Sequence[str]: ...

    @property
    def metrics_needing_target(self) -> Sequence[str]: ...

    def judge(self, cases: Sequence[Case]) -> list[Verdict]: ...
