"""The concepts that an adapter is trained on."""

import random
import re
from collections.abc import Iterable, Iterator

from steering_harness.base.errors import InputError
from steering_harness.engine.text import TextCodec
from steering_harness.judges.words import fold

_WHOLE_WORD = re.compile(r" [^\W\d_]{3,}")
_ENDING = re.compile(r"(?<=....)(ing|ed|[eys])$")
_POOL = 2
"""Words are drawn from this many times as many of the commonest, so that rarer ones have a share."""


def vocabulary_words(codec: TextCodec, count: int, avoid: Iterable[str], seed: int) -> list[str]:
    """Tokens that start a word, less the fragments and relatives of any word in `avoid`.

    With "sticky" go "Sticks", "nonstick" and "sti".
    """
    if not count:
        return []
    avoided = {word for text in avoid for word in re.findall(r"\w{3,}", fold(text))}
    beginnings = {word[:end] for word in avoided for end in range(1, len(word))}
    stems = {_ENDING.sub("", word) for word in avoided}
    start = codec.decode([codec.prefix_token])
    words: dict[str, str] = {}
    # Tokenizers number their commoner pieces first.
    for token in range(len(codec.tokenizer)):
        # After another token, because SentencePiece drops a text's leading space.
        text = codec.decode([codec.prefix_token, token]).removeprefix(start)
        word = fold(text[1:])
        if _WHOLE_WORD.fullmatch(text) and word not in beginnings and stems.isdisjoint(_parts(word)):
            words.setdefault(word, text[1:])
    if len(words) < count:
        raise InputError(f"vocabulary.count is {count}, but the tokenizer has {len(words)} such words")
    return random.Random(seed).sample(list(words.values())[: _POOL * count], count)


def _parts(word: str) -> Iterator[str]:
    """Where a stem could be: at the start, or anywhere if it is too long to be there by chance."""
    for start in range(len(word)):
        yield from (word[start:end] for end in range(start + (5 if start else 3), len(word) + 1))
