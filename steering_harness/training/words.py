"""The concepts that an adapter is trained on."""

import random
import re
from collections.abc import Iterable

from steering_harness.engine.text import TextCodec
from steering_harness.errors import InputError
from steering_harness.judges.words import fold

_WHOLE_WORD = re.compile(r" [^\W\d_]{3,}")
_POOL = 2
"""Words are drawn from this many times as many of the commonest, so that rarer ones have a share."""


def vocabulary_words(codec: TextCodec, count: int, avoid: Iterable[str], seed: int) -> list[str]:
    """Tokens that start a word, less any that begins, or is begun by, a word of `avoid`.

    That rule keeps out inflections and fragments: with "bridge" go "Bridges" and "brid".
    """
    if not count:
        return []
    avoided = {word for text in avoid for word in re.findall(r"\w{3,}", fold(text))}
    beginnings = {word[:end] for word in avoided for end in range(1, len(word))}
    words: dict[str, str] = {}
    # Tokenizers number their commoner pieces first.
    for token in range(len(codec.tokenizer)):
        # After another token, because SentencePiece drops a text's leading space.
        text = codec.decode([codec.prefix_token, token]).removeprefix(codec.decode([codec.prefix_token]))
        word = fold(text[1:])
        is_avoided = word in beginnings or any(word[:end] in avoided for end in range(3, len(word) + 1))
        if _WHOLE_WORD.fullmatch(text) and not is_avoided:
            words.setdefault(word, text[1:])
    if len(words) < count:
        raise InputError(f"vocabulary.count is {count}, but the tokenizer has {len(words)} such words")
    return random.Random(seed).sample(list(words.values())[: _POOL * count], count)
