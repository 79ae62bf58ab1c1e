"""Decides whether a reply names a target."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from steering_harness.judges.words import fold, single_spaced, whole_words

NEGATION_REACH = 80
"""Characters on each side of a name. The bound keeps the time linear."""


@dataclass(frozen=True)
class NameFinder:
    plurals: Mapping[str, str]
    negated_before: re.Pattern[str]
    negated_after: re.Pattern[str]

    def named(self, targets: Iterable[str], text: str) -> str | None:
        """The first of `targets` that the folded `text` mentions without negating it."""
        text = single_spaced(text)
        for target in targets:
            for form in self._forms(single_spaced(fold(target))):
                if any(not self._is_negated(text, *span) for span in whole_words(form, text)):
                    return target
        return None

    def _forms(self, name: str) -> Iterator[str]:
        yield name
        if name[-1:].isalpha():
            for ending, plural in self.plurals.items():
                if name.endswith(ending):
                    yield name.removesuffix(ending) + plural

    def _is_negated(self, text: str, start: int, end: int) -> bool:
        return bool(
            self.negated_before.search(text, max(0, start - NEGATION_REACH), start)
            or self.negated_after.match(text, end, end + NEGATION_REACH)
        )
