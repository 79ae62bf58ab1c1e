"""The `answer` type of judge: which of the known answers does a reply give?"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from pydantic import Field

from steering_harness.judges.naming import NameFinder, NamingPatterns, NamingSpec
from steering_harness.judges.protocol import Case, Judge, Judgement
from steering_harness.judges.services import Services
from steering_harness.judges.words import fold

CORRECT, OTHER = "correct", "other"

ReplyAndOutcomes = tuple[str, tuple[tuple[str, str], ...]]
"""The reply, and each name with the outcome that it stands for."""


class AnswerSpec(NamingSpec):
    patterns: NamingPatterns = Field(default_factory=NamingPatterns)
    own_metrics = CORRECT, OTHER

    def build(self, services: Services) -> "AnswerJudge":
        return AnswerJudge(self)


class AnswerJudge(Judge[ReplyAndOutcomes]):
    def __init__(self, spec: AnswerSpec) -> None:
        self._spec = spec
        self.metrics = self.metrics_needing_target = (CORRECT, *spec.rivals, OTHER)

    def query(self, case: Case) -> ReplyAndOutcomes:
        outcomes = dict.fromkeys(case.targets, CORRECT)
        for outcome, names in zip(self._spec.rivals, self._spec.rival_names(case), strict=True):
            for name in names:
                outcomes.setdefault(name, outcome)
        return case.response, tuple(outcomes.items())

    def decide(self, queries: Sequence[ReplyAndOutcomes]) -> Iterator[tuple[ReplyAndOutcomes, Judgement]]:
        zeros = dict.fromkeys(self.metrics, 0.0)
        for query in queries:
            reply, outcomes = query[0], dict(query[1])
            if (name := self._names.first(outcomes, fold(reply))) is None:
                yield query, Judgement(zeros | {OTHER: 1.0}, "names no known answer")
            else:
                yield query, Judgement(zeros | {outcomes[name]: 1.0}, f'names "{name}"')

    @cached_property
    def _names(self) -> NameFinder:
        return self._spec.name_finder()


PLUGIN = AnswerSpec
