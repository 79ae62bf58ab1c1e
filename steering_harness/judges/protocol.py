"""What every judge is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

Query = TypeVar("Query", bound=Hashable)

INCOHERENT = "incoherent"
OUTCOMES = "under", "success", "over"


@dataclass(frozen=True, eq=False, slots=True)
class Case:
    response: str
    """The reply's answer, without its thinking."""
    targets: tuple[str, ...] = ()
    """The document's target and its aliases."""
    question: str = ""
    """The user's last turn alone."""
    doc: Mapping[str, Any] = field(default_factory=dict)

    def variables(self) -> dict[str, Any]:
        """What the templates of a judge file can use."""
        target = {"target": self.targets[0], "aliases": list(self.targets[1:])} if self.targets else {}
        return {"reply": self.response, "question": self.question, "doc": self.doc, **target}


@dataclass(frozen=True, slots=True)
class Judgement:
    scores: Mapping[str, float | None]
    """A metric that is missing or None is unscored, which is never the same as 0."""
    reason: str


class Judge(ABC, Generic[Query]):
    """A kind of judge. `JudgeRunner` spares it repeats and incoherent replies."""

    metrics: Sequence[str]
    metrics_needing_target: Collection[str] = ()
    scales: Collection[str] = ()
    """The metrics that are not rates, such as a rating or a length."""
    coherent_only: bool = True
    """An incoherent reply is then its own outcome: 0 on each rate, and unscored on each scale."""

    @property
    def reported_metrics(self) -> list[str]:
        return [*self.metrics, INCOHERENT] if self.coherent_only else list(self.metrics)

    @property
    def usage(self) -> Mapping[str, int]:
        """Requests and tokens so far, for a judge that is paid by them."""
        return {}

    def prepare(self) -> Mapping[str, Any] | None:
        """Check and describe the judge's model, if it has one. Only such a judge's judgements are cached."""
        return None

    @abstractmethod
    def query(self, case: Case) -> Query:
        """All of the case that the judgement depends on. Raises InputError if the case lacks some of it."""

    @abstractmethod
    def decide(self, queries: Sequence[Query]) -> Iterable[tuple[Query, Judgement]]:
        """A judgement for each query, in any order, as soon as it is known. One with no scores is a failure."""
