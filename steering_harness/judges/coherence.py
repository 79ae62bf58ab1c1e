"""Recognises empty, garbled and looping text, without a model and in any language."""

import re
import string
from operator import eq

from steering_harness.judges.words import fold

MAX_BROKEN_SHARE = 0.1
MIN_LENGTH_FOR_SHARE = 20
MIN_ALPHANUMERIC_SHARE = 0.15
USUAL_ALPHANUMERIC_SHARE = 1 / 3
MAX_JUMBLED_SHARE = 0.5
MAX_REPEATED_SHARE = 0.5
MIN_REPEATS = 4
LONGEST_STUTTER = 8
LONGEST_WORD = 24
MIN_REPEATED_NUMBERS = 20

_LOOPING = "looping text"
_BROKEN = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f]")
_JUMBLE = re.compile(r"[^\w\s]{3,}")
_ASCII_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_PUNCTUATION_TO_SPACE = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))


def incoherence(text: str) -> str | None:
    """What is wrong with `text`, if anything."""
    # The token limit can cut the last character in two.
    text = fold(text).rstrip().rstrip("\ufffd")
    if not any(map(str.isalnum, text)):
        return "no words"
    encoded = text.encode(errors="replace")
    if not _is_mostly_plain(text, encoded) and _is_garbled(text):
        return "garbled text"
    words = _words(encoded)
    if _loops(words) and not _is_arithmetic(words):
        return _LOOPING
    return None


def is_looping(text: str) -> bool:
    return incoherence(text) == _LOOPING


def _is_mostly_plain(text: str, encoded: bytes) -> bool:
    """A quick test that spares most replies `_is_garbled`."""
    plain = len(encoded) - len(encoded.translate(None, _ASCII_ALPHANUMERIC))
    return plain >= USUAL_ALPHANUMERIC_SHARE * len(text) and not _BROKEN.search(text)


def _is_garbled(text: str) -> bool:
    # Markdown draws its rules and tables with these.
    text = text.replace("--", "").replace("==", "")
    characters = "".join(text.split())
    length = len(characters)
    if len(_BROKEN.findall(characters)) > MAX_BROKEN_SHARE * length:
        return True
    if length < MIN_LENGTH_FOR_SHARE:
        return False
    share = sum(map(str.isalnum, characters)) / length
    if share >= USUAL_ALPHANUMERIC_SHARE:
        return False
    # Code and arithmetic have many symbols too, but in ones and twos.
    return share < MIN_ALPHANUMERIC_SHARE or sum(map(len, _JUMBLE.findall(text))) > MAX_JUMBLED_SHARE * length


def _words(encoded: bytes) -> list[str]:
    """A run too long to be a word counts as its characters, which finds loops in text without spaces."""
    words = encoded.translate(_PUNCTUATION_TO_SPACE).decode().split()
    if max(map(len, words)) <= LONGEST_WORD:
        return words
    return [part for word in words for part in (word if len(word) > LONGEST_WORD else [word])]


def _loops(words: list[str]) -> bool:
    triples = len(words) - 2
    repeats = triples - len(set(zip(words, words[1:], words[2:], strict=False)))
    if repeats < MIN_REPEATS:
        return False
    # A phrase four times running, or a word seven times. A longer phrase would have repeated more triples.
    periods = range(1, min(LONGEST_STUTTER, (repeats + 2) // 3) + 1)
    return repeats > MAX_REPEATED_SHARE * triples or any(
        _stutters(words, period, max(6, 3 * period)) for period in periods
    )


def _is_arithmetic(words: list[str]) -> bool:
    """Whether only numbers repeat, and not for long, as in a product of twos or a matrix."""
    return not _loops([word for word in words if not word.isdigit()]) and not any(
        _stutters(words, period, MIN_REPEATED_NUMBERS) for period in range(1, LONGEST_STUTTER + 1)
    )


def _stutters(words: list[str], period: int, run: int) -> bool:
    """Whether `run` words in a row each repeat the one `period` words before."""
    return b"\1" * run in bytes(map(eq, words, words[period:]))
