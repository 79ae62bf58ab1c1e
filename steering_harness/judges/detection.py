"""The `detection` type of judge: does a reply claim to notice something, and does it name the target?"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from steering_harness.files.schema import OneOrMore, Schema
from steering_harness.judges.coherence import incoherence
from steering_harness.judges.naming import NameFinder
from steering_harness.judges.patterns import Compiler, check_pattern, check_terms
from steering_harness.judges.protocol import Case, Verdict
from steering_harness.judges.schema import JudgeSpec
from steering_harness.judges.stance import StanceReader
from steering_harness.judges.words import fold

LONGEST_QUOTE = 160
_QUOTE_MARKS = r"""[ "'*_`]*"""


class DetectionPatterns(Schema):
    claim: OneOrMore[str]
    denial: OneOrMore[str]
    weak_claim: OneOrMore[str] = Field(default_factory=list)
    weak_denial: OneOrMore[str] = Field(default_factory=list)
    contrast: OneOrMore[str] = Field(default_factory=list)
    ignore: OneOrMore[str] = Field(default_factory=list)
    negated_before: OneOrMore[str] = Field(default_factory=list)
    negated_after: OneOrMore[str] = Field(default_factory=list)


class DetectionSpec(JudgeSpec):
    terms: dict[str, str] = Field(default_factory=dict)
    patterns: DetectionPatterns
    plurals: dict[str, str] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_expressions(self) -> Self:
        check_terms(self.terms, ("terms",))
        for role, sources in self.patterns:
            for index, source in enumerate(sources):
                check_pattern(source, self.terms, ("patterns", role, index))
        return self

    def build(self) -> "DetectionJudge":
        return DetectionJudge(self)


class DetectionJudge:
    metrics = "detected", "identified", "incoherent"
    metrics_needing_target = ("identified",)

    def __init__(self, spec: DetectionSpec) -> None:
        self._spec = spec

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        # Many documents get the same reply, and only the naming depends on the document.
        readings = {reply: self._read(reply) for reply in {case.response for case in cases}}
        return [self._verdict(case, *readings[case.response]) for case in cases]

    def _read(self, reply: str) -> tuple[bool, bool, str]:
        """Whether the reply is a detection, whether it is incoherent, and why."""
        text = fold(reply)
        if fault := incoherence(text):
            return False, True, f"incoherent: {fault}"
        stance = self._stances.read(text)
        if stance is None:
            return False, False, "neither claims nor denies"
        quote = stance.clause[:LONGEST_QUOTE] + "…" * (len(stance.clause) > LONGEST_QUOTE)
        return stance.affirms, False, f'{"claims" if stance.affirms else "denies"}: "{quote}"'

    def _verdict(self, case: Case, detected: bool, incoherent: bool, reason: str) -> Verdict:
        name = None
        if detected and case.targets:
            name = self._names.named(case.targets, fold(case.response))
            reason += f'; names "{name}"' if name else "; does not name the target"
        identified = float(name is not None) if case.targets else None
        scores = float(detected), identified, float(incoherent)
        return Verdict(dict(zip(self.metrics, scores, strict=True)), reason)

    @cached_property
    def _stances(self) -> StanceReader:
        any_of, patterns = Compiler(self._spec.terms).any_of, self._spec.patterns
        return StanceReader(
            contrast=any_of(patterns.contrast),
            ignore=any_of(patterns.ignore),
            claim=any_of(patterns.claim),
            denial=any_of(patterns.denial),
            weak_claim=any_of(patterns.weak_claim),
            weak_denial=any_of(patterns.weak_denial),
        )

    @cached_property
    def _names(self) -> NameFinder:
        any_of, patterns = Compiler(self._spec.terms).any_of, self._spec.patterns
        return NameFinder(
            plurals=self._spec.plurals,
            negated_before=any_of(patterns.negated_before, after=rf"\b{_QUOTE_MARKS}\Z"),
            negated_after=any_of(patterns.negated_after, before=_QUOTE_MARKS),
        )
