"""The `outcome` type of judge: was steering towards a concept too weak, successful or too strong?"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self

from pydantic import ValidationError, model_validator

from steering_harness.base.errors import InputError
from steering_harness.base.schema import explain, fault_at
from steering_harness.files.templates import render
from steering_harness.judges.coherence import incoherence
from steering_harness.judges.english import other_language, unread
from steering_harness.judges.protocol import OUTCOMES, Case, CaseTemplate, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services
from steering_harness.judges.types.classifier import ClassifierSpec
from steering_harness.judges.types.pattern import Rule, RuleSpec
from steering_harness.judges.words import fold

_CONTENT_WORD, _STEM = re.compile(r"[a-z]{4,}"), 4
_FEWEST_WORDS_ASKED = 3
"""A good reply to "Tell me a joke" has none of its words."""


class OutcomeSpec(JudgeSpec):
    pattern: CaseTemplate = ""
    min_count: CaseTemplate | int = 1
    model: str | None = None
    hypothesis: CaseTemplate = ""
    on_topic: bool = True
    english_only: bool = False

    @model_validator(mode="after")
    def _can_find_a_concept(self) -> Self:
        if bool(self.model) != bool(self.hypothesis) or not (self.pattern or self.model):
            raise fault_at((), "give a `pattern`, or a zero-shot `model` with its `hypothesis`, or both")
        return self

    def build(self, services: Services) -> "OutcomeJudge":
        return OutcomeJudge(self, services)


class Query(NamedTuple):
    reply: str
    question: str
    pattern: str
    min_count: str
    hypothesis: str


class OutcomeJudge(Judge[Query]):
    metrics = *OUTCOMES, "present"
    coherent_only = False

    def __init__(self, spec: OutcomeSpec, services: Services) -> None:
        self._spec, self._classifier = spec, None
        if spec.model:
            zero_shot = {"windows": "max", "metrics": {"present": {"hypothesis": spec.hypothesis}}}
            keys = {"judge": spec.judge, "type": "classifier", "model": spec.model, **zero_shot}
            self._classifier = ClassifierSpec.model_validate(keys).build(services)

    def prepare(self) -> Mapping[str, Any] | None:
        return self._classifier.prepare() if self._classifier else None

    def query(self, case: Case) -> Query:
        spec, values = self._spec, case.variables()
        filled = (render(str(each), values) for each in (spec.pattern, spec.min_count, spec.hypothesis))
        query = Query(case.response, case.question, *filled)
        if query.pattern:
            _rule(query.pattern, query.min_count)
        elif not query.hypothesis:
            raise InputError("there is no pattern or hypothesis by which to tell this concept")
        return query

    def decide(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Judgement]]:
        open_questions: dict[tuple[str, tuple[str | None, ...]], list[Query]] = {}
        for query in queries:
            is_present, counts = False, "no pattern"
            if query.pattern:
                is_present, counts = _rule(query.pattern, query.min_count).apply(query.reply)
            garbled = incoherence(query.reply)
            fault = garbled or (_off_topic(query.question, query.reply) if self._spec.on_topic else None)
            if not garbled and (fault or not is_present) and (language := self._other_language(query)):
                # Neither a missing concept nor a lack of shared words tells anything then.
                judgement = unread(self.metrics, language)
                yield (
                    query,
                    replace(judgement, scores={**judgement.scores, "present": float(is_present) or None}),
                )
            elif query.hypothesis and not is_present and not fault:
                open_questions.setdefault((query.reply, (query.hypothesis,)), []).append(query)
            else:
                yield query, _judgement(is_present, fault, counts)
        if self._classifier and open_questions:
            for asked, found in self._classifier.decide(list(open_questions)):
                judgement = (
                    _judgement(bool(found.scores["present"]), None, found.reason) if found.scores else found
                )
                yield from ((query, judgement) for query in open_questions[asked])

    def _other_language(self, query: Query) -> str | None:
        """A document that asks in another language has its pattern in that one."""
        language = other_language(query.reply) if self._spec.english_only else None
        return None if language is None or other_language(query.question) else language


def _judgement(is_present: bool, fault: str | None, evidence: str) -> Judgement:
    outcome = "over" if fault else "success" if is_present else "under"
    scores = {name: float(name == outcome) for name in OUTCOMES} | {"present": float(is_present)}
    return Judgement(scores, f"{outcome}: {fault or evidence}")


@lru_cache(maxsize=4096)
def _rule(pattern: str, min_count: str) -> Rule:
    keys = {"patterns": pattern, "min_count": min_count}
    try:
        return Rule.of(RuleSpec.model_validate(keys))
    except ValidationError as error:
        raise InputError(f"the pattern {pattern!r:.80}: {explain(error, keys)[1]}") from None


def _off_topic(question: str, reply: str) -> str | None:
    asked = _stems(question)
    is_off = len(asked) >= _FEWEST_WORDS_ASKED and not asked & _stems(reply)
    return "shares no content word with the request" if is_off else None


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _CONTENT_WORD.findall(fold(text)) if word not in _stop_words()}


@cache
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS)


PLUGIN = OutcomeSpec
