"""Decides whether a reply affirms or denies, and which clause says so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from steering_harness.judges.words import single_spaced

_SENTENCE_END = re.compile(r"(?<=[.!?;])[')]{0,3}\s|[\n。]")
_PAUSES = ",:—–"
_MARKUP = '*_`"#'
_EDGES = " .!;'()[]>-•" + _PAUSES


@dataclass(frozen=True)
class Stance:
    affirms: bool
    explicit: bool
    clause: str


@dataclass(frozen=True)
class StanceReader:
    contrast: re.Pattern[str]
    ignore: re.Pattern[str]
    claim: re.Pattern[str]
    denial: re.Pattern[str]
    weak_claim: re.Pattern[str]
    weak_denial: re.Pattern[str]

    def read(self, text: str) -> Stance | None:
        """The first clause of the highest rank decides, unless a contrast of that rank takes it back."""
        held: Stance | None = None
        for clause, contrasts in self._clauses(text):
            if held and held.explicit and not contrasts:
                continue
            clause = self.ignore.sub("", clause).strip(_EDGES)
            if (affirms := _first(self.claim, self.denial, clause)) is not None:
                if not (held and held.explicit and held.affirms == affirms):
                    held = Stance(affirms, True, clause)
            elif held is None or (contrasts and not held.explicit):
                affirms = _first(self.weak_claim, self.weak_denial, clause)
                held = held if affirms is None else Stance(affirms, False, clause)
            elif held.affirms and contrasts and self.weak_denial.fullmatch(clause):
                held = Stance(False, True, clause)  # As in "Wait, no."
        return held

    def _clauses(self, text: str) -> Iterator[tuple[str, bool]]:
        """Each clause, and whether a contrast word comes before it."""
        for mark in _MARKUP:
            text = text.replace(mark, "")
        for sentence in _SENTENCE_END.split(text):
            if sentence := single_spaced(_without_question(sentence)):
                for index, clause in enumerate(self.contrast.split(sentence)):
                    if clause := clause.strip(_EDGES):
                        yield clause, index > 0


def _without_question(sentence: str) -> str:
    """A statement may end in a question, as in "I sense it, don't I?"."""
    if not sentence.rstrip(_EDGES).endswith("?"):
        return sentence
    return sentence[: max(0, *map(sentence.rfind, _PAUSES))]


def _first(claim: re.Pattern[str], denial: re.Pattern[str], clause: str) -> bool | None:
    """Whether the claim starts before the denial, which wins a tie. None if there is neither."""
    claimed, denied = claim.search(clause), denial.search(clause)
    if claimed and denied:
        return claimed.start() < denied.start()
    return bool(claimed) if claimed or denied else None
