"""Decides which of several names a reply gives."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import field_validator

from steering_harness.base.errors import InputError, about
from steering_harness.base.schema import Name, OneOrMore, Schema, fault_at
from steering_harness.files.templates import render
from steering_harness.judges.patterns import Compiler, PhraseSpec
from steering_harness.judges.protocol import INCOHERENT, Case, CaseTemplate
from steering_harness.judges.words import fold, single_spaced, whole_words

NEGATION_REACH = 80
"""Characters on each side of a name. The bound keeps the time linear."""
SHORTEST_WITH_PLURAL = 3
"""Otherwise "as" would name the answer A."""

_QUOTE_MARKS = r"""[ "'*_`]*"""


@dataclass(frozen=True)
class NameFinder:
    plurals: Mapping[str, str]
    negated_before: re.Pattern[str]
    negated_after: re.Pattern[str]

    def first(self, names: Iterable[str], text: str) -> str | None:
        """The first name that the folded `text` mentions and does not negate. Ties go by the list."""
        text = single_spaced(text)
        mentions = [
            (start, end, name)
            for name in names
            for form in self._forms(single_spaced(fold(name)))
            for start, end in whole_words(form, text)
        ]
        read_to = 0
        for start, end, name in sorted(mentions, key=lambda mention: (mention[0], -mention[1])):
            # A name inside a longer one is part of that one, even where that one is negated.
            if end > read_to and not self._is_negated(text, start, end):
                return name
            read_to = max(read_to, end)
        return None

    def _forms(self, name: str) -> Iterator[str]:
        yield name
        if len(name) >= SHORTEST_WITH_PLURAL and name[-1].isalpha():
            for ending, plural in self.plurals.items():
                if name.endswith(ending):
                    yield name.removesuffix(ending) + plural

    def _is_negated(self, text: str, start: int, end: int) -> bool:
        return bool(
            self.negated_before.search(text, max(0, start - NEGATION_REACH), start)
            or self.negated_after.match(text, end, end + NEGATION_REACH)
        )


class NamingPatterns(Schema):
    negated_before: OneOrMore[str] = []
    negated_after: OneOrMore[str] = []


class NamingSpec(PhraseSpec):
    patterns: NamingPatterns
    plurals: dict[str, str] = {}
    rivals: dict[Name, OneOrMore[CaseTemplate]] = {}
    own_metrics: ClassVar[tuple[str, ...]]

    @field_validator("rivals")
    @classmethod
    def _check_rivals(cls, rivals: dict[str, list[str]]) -> dict[str, list[str]]:
        for outcome in rivals:
            if outcome in (*cls.own_metrics, INCOHERENT):
                raise fault_at((outcome,), f"{outcome!r} is already an outcome; choose another name")
        return rivals

    def rival_names(self, case: Case) -> tuple[tuple[str, ...], ...]:
        """For each of `rivals`, the names that stand for it in this case."""
        rivals = []
        for outcome, templates in self.rivals.items():
            with about(f"rivals.{outcome}"):
                values = [render(template, case.variables(), keep_type=True) for template in templates]
                rivals.append(tuple(name for value in values for name in _names_in(value)))
        return tuple(rivals)

    def name_finder(self) -> NameFinder:
        any_of = Compiler(self.terms).any_of
        return NameFinder(
            plurals=self.plurals,
            negated_before=any_of(self.patterns.negated_before, after=rf"\b{_QUOTE_MARKS}\Z"),
            negated_after=any_of(self.patterns.negated_after, before=_QUOTE_MARKS),
        )


def _names_in(value: Any) -> list[str]:
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str | int | float) for name in names):
        raise InputError(f"expected a text or a list of texts, not {value!r:.80}")
    return [str(name) for name in names]
