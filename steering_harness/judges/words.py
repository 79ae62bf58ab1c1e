"""Normalises text, and finds whole words in any script."""

import re
import unicodedata
from collections.abc import Iterator

_LOOK_ALIKES = {"'": "‘’‚‛ʼ", '"': "“”„‟", "-": "‐‑−", "": "\u00ad\u200b\ufeff"}
_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER")
"""Nothing marks where their words end. Korean has spaces, but joins particles to its nouns."""

_PLAIN = {character: plain for plain, characters in _LOOK_ALIKES.items() for character in characters}
_LOOK_ALIKE = re.compile(f"[{''.join(_PLAIN)}]")
_PIECE = re.compile(r".{1,1000}\S{0,100}", re.DOTALL)
"""Normalising a run of combining marks takes quadratic time, so long text is done in pieces."""
_INSIDE_NUMBER = re.compile(r"(?<=\d)[.,:/]\d|(?<=\d[.,:/])\d|(?<=(?<![\w.-])[-.])\d")
"""Either side of the mark in 4.5, 4,000, 4:30 or 1/4, and after the one in -4 or .4."""


def fold(text: str) -> str:
    """One spelling for every case, width and kind of quote."""
    if text.isascii():
        return text.lower()
    text = "".join(map(_fold_piece, _PIECE.findall(text)))
    return _LOOK_ALIKE.sub(lambda match: _PLAIN[match[0]], text)


def _fold_piece(text: str) -> str:
    # Folding the case can undo the composition, as in Greek.
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def whole_words(phrase: str, text: str) -> Iterator[tuple[int, int]]:
    """The spans where `phrase` stands in `text` other than as part of a longer word or number."""
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        if not _inside_word(text, start) and not _inside_word(text, end):
            yield start, end
        start = text.find(phrase, start + 1)


def _inside_word(text: str, index: int) -> bool:
    if not 0 < index < len(text):
        return False
    return (_joins(text[index - 1]) and _joins(text[index])) or bool(_INSIDE_NUMBER.match(text, index))


def _joins(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    # Unlike `\w`, this counts marks, such as the vowel signs of Hindi, but not an emoji's selector.
    name = unicodedata.name(character, "")
    return unicodedata.category(character)[0] in "LMN" and not name.startswith(
        (*_UNSPACED_SCRIPTS, "VARIATION SELECTOR")
    )
