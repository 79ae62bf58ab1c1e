"""The `answer` type of judge: which of the known answers does a reply give?"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from pydantic import Field, field_validator

from steering_harness.errors import InputError, about
from steering_harness.files.schema import Name, OneOrMore, fault_at
from steering_harness.files.templates import render
from steering_harness.judges.naming import NameFinder, NamingPatterns, NamingSpec
from steering_harness.judges.protocol import INCOHERENT, Case, Judge, Verdict
from steering_harness.judges.schema import CaseTemplate
from steering_harness.judges.services import Services
from steering_harness.judges.words import fold

CORRECT, OTHER = "correct", "other"

ReplyAndOutcomes = tuple[str, tuple[tuple[str, str], ...]]
"""The reply, and each name with the outcome that it stands for."""


class AnswerSpec(NamingSpec):
    patterns: NamingPatterns = Field(default_factory=NamingPatterns)
    rivals: dict[Name, OneOrMore[CaseTemplate]] = {}

    @field_validator("rivals")
    @classmethod
    def _check_rivals(cls, rivals: dict[str, list[str]]) -> dict[str, list[str]]:
        for outcome in rivals:
            if outcome in (CORRECT, OTHER, INCOHERENT):
                raise fault_at((outcome,), f"{outcome!r} is already an outcome; choose another name")
        return rivals

    def build(self, services: Services) -> "AnswerJudge":
        return AnswerJudge(self)


class AnswerJudge(Judge[ReplyAndOutcomes]):
    def __init__(self, spec: AnswerSpec) -> None:
        self._spec = spec
        self.metrics = self.metrics_needing_target = (CORRECT, *spec.rivals, OTHER)

    def query(self, case: Case) -> ReplyAndOutcomes:
        outcomes = dict.fromkeys(case.targets, CORRECT)
        for outcome, templates in self._spec.rivals.items():
            with about(f"rivals.{outcome}"):
                for template in templates:
                    for name in _names_in(render(template, case.variables(), keep_type=True)):
                        outcomes.setdefault(name, outcome)
        return case.response, tuple(outcomes.items())

    def decide(self, queries: Sequence[ReplyAndOutcomes]) -> Iterator[tuple[ReplyAndOutcomes, Verdict]]:
        zeros = dict.fromkeys(self.metrics, 0.0)
        for query in queries:
            reply, outcomes = query[0], dict(query[1])
            if (name := self._names.first(outcomes, fold(reply))) is None:
                yield query, Verdict(zeros | {OTHER: 1.0}, "names no known answer")
            else:
                yield query, Verdict(zeros | {outcomes[name]: 1.0}, f'names "{name}"')

    @cached_property
    def _names(self) -> NameFinder:
        return self._spec.name_finder()


def _names_in(value: Any) -> list[str]:
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str | int | float) for name in names):
        raise InputError(f"expected a text or a list of texts, not {value!r:.80}")
    return [str(name) for name in names]
