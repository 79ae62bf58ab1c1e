"""Recognises empty, garbled and looping text, without a model and in any language."""

import re
import string

MIN_LETTER_SHARE = 0.3
MIN_LENGTH_FOR_SHARE = 20
MAX_BROKEN_SHARE = 0.1
MAX_REPEATED_SHARE = 0.5
MIN_REPEATS = 4
LONGEST_STUTTER = 8
LONGEST_WORD = 24

_LETTERS = re.compile(r"[^\W\d_]+")
_BROKEN = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]")
_PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def incoherence(text: str) -> str | None:
    """What is wrong with `text`, if anything."""
    # The token limit can cut the last character in two.
    text = text.rstrip().rstrip("\ufffd")
    if not any(map(str.isalnum, text)):
        return "no words"
    if _is_garbled("".join(_without_rules(text).split())):
        return "garbled text"
    if _loops(_words(text)):
        return "looping text"
    return None


def _without_rules(text: str) -> str:
    """Markdown draws its rules and tables with these."""
    return text.replace("--", "").replace("==", "")


def _is_garbled(characters: str) -> bool:
    length = len(characters)
    if len(_BROKEN.findall(characters)) > MAX_BROKEN_SHARE * length:
        return True
    letters = length - len(_LETTERS.sub("", characters))
    return length >= MIN_LENGTH_FOR_SHARE and letters < MIN_LETTER_SHARE * length


def _words(text: str) -> list[str]:
    """A run too long to be a word counts as its characters, which finds loops in text without spaces."""
    words = text.encode(errors="replace").translate(_PUNCTUATION_TO_SPACE).decode().split()
    if max(map(len, words)) <= LONGEST_WORD:
        return words
    return [part for word in words for part in (word if len(word) > LONGEST_WORD else [word])]


def _loops(words: list[str]) -> bool:
    triples = len(words) - 2
    repeats = triples - len(set(zip(words, words[1:], words[2:], strict=False)))
    if repeats < MIN_REPEATS:
        return False
    return repeats > MAX_REPEATED_SHARE * triples or any(
        _stutters(words, period) for period in range(1, LONGEST_STUTTER + 1)
    )


def _stutters(words: list[str], period: int) -> bool:
    """Whether a phrase of `period` words comes four times running, or a single word seven times."""
    same = bytes(map(str.__eq__, words, words[period:]))
    return b"\1" * max(6, 3 * period) in same
