"""The `pattern` type of judge: each metric is a rule over matches of regular expressions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import regex
from pydantic import AfterValidator, Field, model_validator

from steering_harness.base.schema import Name, OneOrMore, Schema, fault_at
from steering_harness.judges.patterns import MATCHES_EVERYWHERE
from steering_harness.judges.protocol import INCOHERENT, Case, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services


def _checked_expression(source: str) -> str:
    try:
        expression = regex.compile(source)
    except (regex.error, OverflowError, RecursionError) as error:
        raise fault_at((), f"not a valid regular expression: {getattr(error, 'msg', error)}") from None
    if expression.fullmatch(""):
        raise fault_at((), MATCHES_EVERYWHERE)
    return source


Expression = Annotated[str, AfterValidator(_checked_expression)]


class RuleSpec(Schema):
    patterns: OneOrMore[Expression] = Field(min_length=1)
    min_count: int = Field(default=1, ge=1)
    min_share: float | None = Field(default=None, gt=0, le=1)
    share_of: Expression = r"\S+"
    case_sensitive: bool = False

    @model_validator(mode="after")
    def _check_share(self) -> Self:
        if "share_of" in self.model_fields_set and self.min_share is None:
            raise fault_at(("share_of",), "'share_of' has no effect without 'min_share'")
        return self


class PatternSpec(JudgeSpec):
    metrics: dict[Name, RuleSpec] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if INCOHERENT in self.metrics:
            raise fault_at(
                ("metrics", INCOHERENT), f"{INCOHERENT!r} is already a metric; choose another name"
            )
        return self

    def build(self, services: Services) -> "PatternJudge":
        return PatternJudge({metric: Rule.of(rule) for metric, rule in self.metrics.items()})


@dataclass(frozen=True)
class Rule:
    spec: RuleSpec
    patterns: list[regex.Pattern[str]]
    share_of: regex.Pattern[str]

    @staticmethod
    def of(spec: RuleSpec) -> "Rule":
        flags = regex.MULTILINE | (0 if spec.case_sensitive else regex.IGNORECASE)
        patterns = [regex.compile(source, flags) for source in spec.patterns]
        return Rule(spec, patterns, regex.compile(spec.share_of, flags))

    def apply(self, reply: str) -> tuple[bool, str]:
        """Whether the rule holds, and the counts behind that."""
        count = sum(len(pattern.findall(reply)) for pattern in self.patterns)
        if count < self.spec.min_count or self.spec.min_share is None:
            return count >= self.spec.min_count, f"{count} found"
        total = len(self.share_of.findall(reply))
        return total > 0 and count / total >= self.spec.min_share, f"{count} of {total}"


class PatternJudge(Judge[str]):
    def __init__(self, rules: dict[str, Rule]) -> None:
        self._rules = rules
        self.metrics = tuple(rules)

    def query(self, case: Case) -> str:
        return case.response

    def decide(self, queries: Sequence[str]) -> Iterator[tuple[str, Judgement]]:
        for reply in queries:
            scores, reasons = {}, []
            for metric, rule in self._rules.items():
                holds, counts = rule.apply(reply)
                scores[metric] = float(holds)
                reasons.append(f"{metric}: {counts}")
            yield reply, Judgement(scores, "; ".join(reasons))


PLUGIN = PatternSpec
