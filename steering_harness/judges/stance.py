"""Splits a reply into clauses, and decides whether it affirms or denies, and which clause says so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from steering_harness.judges.prefilter import RegexPrefilter
from steering_harness.judges.words import single_spaced

LONGEST_QUOTE = 160

_SENTENCE = re.compile(r"(?:[^.!?;\n。]++|[.!?;](?![')]{0,3}\s))*+(?:[.!?;][')]{0,3}\s|[\n。]|\Z)")
_PAUSES = ",:—–"
_MARKUP = '*_`"#'
_EDGES = " .!;'()[]>-•。" + _PAUSES


class Stance(NamedTuple):
    affirms: bool
    explicit: bool
    clause: str


@dataclass(frozen=True)
class StanceRoles:
    contrast: re.Pattern[str]
    ignore: re.Pattern[str]
    claim: re.Pattern[str]
    denial: re.Pattern[str]
    weak_claim: re.Pattern[str]
    weak_denial: re.Pattern[str]


def read_stance(prefilter: RegexPrefilter[StanceRoles], text: str) -> Stance | None:
    """The first clause of the highest rank decides, unless a contrast of that rank takes it back."""
    held: Stance | None = None
    for clause, contrasts in clauses(text, prefilter):
        if held and held.explicit and not contrasts:
            continue
        clause = prefilter.for_text(clause).ignore.sub("", clause).strip(_EDGES)
        roles = prefilter.for_text(clause)
        if (affirms := _first(roles.claim, roles.denial, clause)) is not None:
            if not (held and held.explicit and held.affirms == affirms):
                held = Stance(affirms, True, clause)
        elif held is None or (contrasts and not held.explicit):
            affirms = _first(roles.weak_claim, roles.weak_denial, clause)
            held = held if affirms is None else Stance(affirms, False, clause)
        elif held.affirms and contrasts and roles.weak_denial.fullmatch(clause):
            held = Stance(False, True, clause)  # As in "Wait, no."
    return held


def clauses(text: str, prefilter: RegexPrefilter[Any]) -> Iterator[tuple[str, bool]]:
    """Each clause that is not a question, and whether a word of the role `contrast` comes before it."""
    for mark in _MARKUP:
        text = text.replace(mark, "")
    for sentence in _SENTENCE.findall(text):
        if sentence := _without_question(single_spaced(sentence)).strip(_EDGES):
            for index, clause in enumerate(prefilter.for_text(sentence).contrast.split(sentence)):
                if clause := clause.strip(_EDGES):
                    yield clause, index > 0


def quoted(clause: str) -> str:
    return f'"{clause[:LONGEST_QUOTE]}{"…" * (len(clause) > LONGEST_QUOTE)}"'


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
