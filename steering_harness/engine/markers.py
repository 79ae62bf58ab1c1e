"""The markers that set a model's thinking apart from its answer, and which of them a tokenizer has."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Markers:
    opener: str
    """Empty where only the closer is known, so that every reply starts inside its thinking."""
    closer: str
    """The answer follows it."""
    opening: str
    closing: str
    """These two are written for the model: the markers, with whatever it expects around them."""
    answer_ends: tuple[str, ...] = ()

    @property
    def are_channels(self) -> bool:
        """Then the answer has a header too, whether or not any thinking came first."""
        return bool(self.opener) and self.closer.startswith(self.opener)


def tags(opener: str, closer: str) -> Markers:
    return Markers(opener, closer, opener, closer)


_FINAL_CHANNEL = "<|channel|>final<|message|>"

KNOWN_MARKERS = (
    *(
        tags(f"<{name}>", f"</{name}>")
        for name in ("think", "thinking", "thought", "reasoning", "seed:think")
    ),
    tags("[THINK]", "[/THINK]"),
    tags("◁think▷", "◁/think▷"),
    tags("<|begin_of_thought|>", "<|end_of_thought|>"),
    tags("<|START_THINKING|>", "<|END_THINKING|>"),
    # Gemma 4.
    Markers("<|channel>", "<channel|>", "<|channel>thought\n", "<channel|>"),
    # gpt-oss.
    Markers(
        "<|channel|>",
        _FINAL_CHANNEL,
        "<|channel|>analysis<|message|>",
        f"<|end|><|start|>assistant{_FINAL_CHANNEL}",
        ("<|end|>",),
    ),
)


def markers_of(
    declared: Mapping[str, Any] | None, added_tokens: Collection[str], template: str, closer: str | None
) -> Markers | None:
    """From the tokenizer's `response_template`, or else its added tokens, or else its chat template.

    A `closer` that the user names overrules them all.
    """

    def has_tokens(markers: Markers) -> bool:
        return markers.opener in added_tokens and (markers.are_channels or markers.closer in added_tokens)

    in_template = [each for each in KNOWN_MARKERS if each.opener in template or each.closer in template]
    found = [
        *_declared(declared or {}, added_tokens),
        *filter(has_tokens, (*in_template, *KNOWN_MARKERS)),
        *in_template,
    ]
    if closer is None:
        return next(iter(found), None)
    return next((each for each in found if closer in each.closing), tags("", closer))


def _declared(response_template: Mapping[str, Any], added_tokens: Collection[str]) -> Iterator[Markers]:
    fields = response_template.get("fields", {})
    thinking: Mapping[str, Any] = next(
        (fields[name] for name in fields if re.search("think|reason|thought", name)), {}
    )
    opening, close = (_literal(thinking, key, added_tokens) for key in ("open", "close"))
    if not (opening and close):
        return
    header, end = (_literal(fields.get("content", {}), key, added_tokens) for key in ("open", "close"))
    # A declaration says how to read a reply, and a known format adds how to write one.
    yield from (
        each
        for each in KNOWN_MARKERS
        if each.opening == opening and close in each.closing and header in each.closing
    )
    ends = (end.strip(),) if header and end else ()
    yield Markers(opening.strip(), (header or close).strip(), opening, close + header, ends)


def _literal(field: Mapping[str, Any], key: str, added_tokens: Collection[str]) -> str:
    """A marker's text. Of a pattern that does more than allow white space, it is the added token there."""
    if given := field.get(key):
        return str(given if isinstance(given, str) else given[0])
    pattern = re.sub(r"\\[sn][*+?]?", "", field.get(f"{key}_pattern", "").partition("(?=")[0])
    text = re.sub(r"\\(\W)", r"\1", pattern)
    if not re.search(r"[\\()\[\]|*+?.^$]", re.sub(r"\\\W", "", pattern)):
        return text
    return max((token for token in added_tokens if token in text), key=len, default="")


def markers_shown(opening: str, closing: str, header: str, ending: str) -> Markers | None:
    """From what a template writes around thinking, before an answer that stands alone, and after one."""
    opener, closer = (
        opening.strip(),
        (header if header.strip() and closing.endswith(header) else closing).strip(),
    )
    # Where thinking and answer end alike, that marker is shown, and so must be taken off the answer.
    end = closing[: closing.find(">") + 1].strip()
    ends = (end,) if end and ending.startswith(end) else ()
    return Markers(opener, closer, opening, closing, ends) if opener and closer else None


class FoundMarker(NamedTuple):
    markers: Markers
    closes: bool
    start: int
    end: int


class MarkerPattern:
    """Finds markers that are spelt out in ordinary text."""

    _AFTER_A_WORD_OR_QUOTE = re.compile(r"(?<=\w )|(?<=[`'\"])")

    def __init__(self, candidates: Sequence[Markers]) -> None:
        # Closers come first, since one may begin with its opener.
        self._kinds = [(each, True) for each in candidates] + [(e, False) for e in candidates if e.opener]
        texts = [each.closer if closes else each.opener for each, closes in self._kinds]
        self._pattern = re.compile("|".join(f"({re.escape(text)})" for text in texts), re.IGNORECASE)
        self.last_characters = frozenset(text[-1] for text in texts)
        self.longest_bytes = max(len(text.encode()) for text in texts)

    def all_in(self, text: str) -> Iterator[FoundMarker]:
        if any(character in text for character in self.last_characters):
            for match in self._pattern.finditer(text):
                yield FoundMarker(*self._kinds[(match.lastindex or 1) - 1], *match.span())

    def counts(self, found: FoundMarker, text: str, is_thinking: bool) -> bool:
        """Thinking can only be closed. Outside it, "use the <think> tag" speaks of a marker, and is none."""
        return found.closes if is_thinking else not self._AFTER_A_WORD_OR_QUOTE.match(text, found.start)


ANY_MARKER = MarkerPattern(KNOWN_MARKERS)
