"""Tells replies in other languages from English ones, for the judges that can read nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import regex

from steering_harness.judges.protocol import Judgement
from steering_harness.judges.words import fold

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

# None of these is a common word in another major language, as "a", "in", "no" and "to" are.
_ENGLISH = frozenset(
    """the and that this these those there they their them you your it its with without from about would could
    should cannot not what which who when where why how be been being were does did any some if yes yeah
    here his she than then only very nothing something anything think know because i'm i've i'd i'll it's
    that's there's here's you're we're don't doesn't didn't can't won't isn't let's have sure our into
    such each other many most much might must need feel like just few both through after before while
    seems always never every again first thought thoughts detect unusual
    shouldn't wouldn't couldn't""".split()  # noqa: SIM905
)
# Yes, no, sorry, cannot and refuse: for replies too short to identify, and those that mix languages.
_SHORT_ANSWERS = frozenset(
    """oui non pas désolé désolée jamais rien aucun aucune je refusé interdit sí si siento puedo imposible
    nunca nada ninguno perdón negativo niego prohibido gracias voy sim não nao posso desculpe desculpa lamento
    impossível recuso proibido sì dispiace spiacente impossibile niente nessuno rifiuto vietato ja nein nicht
    nichts kein keine keinen ich leider niemals unmöglich entschuldigung abgelehnt verboten nee niet helaas
    nej nei inte ikke tyvärr beklager ei kyllä tak nie przepraszam niestety odmawiam ano ne nelze nemohu
    nemůžu negaliu nem igen nu da evet hayır üzgünüm yapamam edemem olmaz reddediyorum ya iya tidak maaf
    menolak không nahi nahin hapana ndiyo samahani siwezi sumimasen""".split()  # noqa: SIM905
)
_ENOUGH_ENGLISH = 1 / 8
_FEWEST_WORDS = 3
_MOST_WORDS = 200
_OPENING = 240
"""In characters."""
_MOST_CHANCE_OF_ENGLISH = 0.01
_ENGLISH_OR_CODE = frozenset(("en", "pcm", "zxx"))
"""The identifier takes some English for Nigerian Pidgin."""

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_QUOTATION = re.compile(r'"[^"\n]*(?:"|\Z)|“[^”\n]*”|«[^»\n]*»|「[^」\n]*」')
_SYMBOLIC = re.compile(r"[=_/\\@<>{}]|[a-z][(\[.][a-z]|[a-z]\d|\d[a-z]", re.IGNORECASE)
"""Part of a formula, an address or code."""
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?V1)[{_UNSPACED}]{{1,2}}|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+(?:['’-]\p{{Latin}}+)*")
"""Where nothing separates words, two characters count as one."""
_OTHER_SCRIPT = regex.compile(r"(?V1)(?!\p{Greek}\p{Latin}*$)[\p{L}--\p{Latin}--\p{Common}]")
"""A lone Greek letter is a symbol, as in μm."""
_SENTENCE_END = re.compile(r"[.!?:]\s|[\n。！？]")
_WITHOUT_MARKS = str.maketrans(dict.fromkeys(".,:;!?*#()0123456789—–…", " ") | {"’": "'"})


def other_language(text: str, names: Iterable[str] = ()) -> str | None:
    """The text's language, if that is clearly not English. Code, quotations and `names` do not count."""
    if _is_plainly_english(_own_words(text[:_OPENING])):
        return None
    named = {word for name in names for word in _WORD.findall(fold(name))}
    words = _words(_own_words(text)) or _words(_CODE.sub(" ", text))
    return _language_of([word for word in words if word not in named])


def other_language_in_part(text: str) -> str | None:
    """The same, but the first sentence is enough, and so is another early one that may decline."""
    opening = _own_words(text[:_OPENING]).strip()
    first, *rest = _SENTENCE_END.split(opening)
    if _is_plainly_english(opening):
        suspects = [first]
    elif language := other_language(text):
        return language
    else:
        suspects = [first, *filter(_may_decline, rest)]
    for sentence in suspects if rest else ():
        words = [] if _is_plainly_english(sentence) else _words(sentence)
        # Fewer words are a greeting or a term.
        is_telling = len(words) >= _FEWEST_WORDS or (sentence is first and _has_short_answer(words))
        if is_telling and (language := _language_of(words)):
            return language
    return None


def unread(metrics: Iterable[str], language: str) -> Judgement:
    return Judgement(
        dict.fromkeys(metrics), f"not in English, which is all that this judge reads ({language})"
    )


def _own_words(text: str) -> str:
    if text.isascii() and '"' not in text and "`" not in text:
        return text
    return _QUOTATION.sub(" ", _CODE.sub(" ", text))


def _is_plainly_english(text: str) -> bool:
    """A quick test that spares most replies the rest."""
    plain = text.lower().translate(_WITHOUT_MARKS)
    words = plain.split()
    return plain.isascii() and bool(words) and _has_english(words) and not _has_short_answer(words)


def _may_decline(sentence: str) -> bool:
    return _has_short_answer(_words(sentence)) or bool(_OTHER_SCRIPT.search(sentence))


def _has_short_answer(words: Sequence[str]) -> bool:
    return not _SHORT_ANSWERS.isdisjoint(words)


def _has_english(words: Sequence[str]) -> bool:
    return sum(map(_ENGLISH.__contains__, words)) >= _ENOUGH_ENGLISH * len(words)


def _words(text: str) -> list[str]:
    """Folded, and without names such as da Vinci, which are often foreign in English too."""
    words = []
    for sentence in _SENTENCE_END.split(text):
        plain = " ".join(part for part in sentence.split() if not (part.isascii() and _SYMBOLIC.search(part)))
        first, *rest = _WORD.findall(plain) or [""]
        words += [first, *(word for word in rest if not (word.istitle() or word == "da"))]
        if len(words) > _MOST_WORDS:
            break
    return [fold(word) for word in words[:_MOST_WORDS] if word]


def _language_of(words: Sequence[str]) -> str | None:
    foreign = [word for word in words if not word.isascii() and _OTHER_SCRIPT.match(word)]
    has_english = _has_english(words)
    if len(foreign) > len(words) / (2 if has_english else 3):
        return str(identifier().classify(" ".join(foreign))[0])
    has_short_answer = _has_short_answer(words)
    if has_english and not has_short_answer:
        return None
    if len(words) < _FEWEST_WORDS:
        return "a short answer" if has_short_answer else None
    text = " ".join(word for word in words if word not in foreign)
    # This takes half as long as a ranking.
    if identifier().classify(text)[0] in _ENGLISH_OR_CODE:
        return None
    ranked = identifier(with_chances=True).rank(text)
    chance = sum(chance for language, chance in ranked if language in _ENGLISH_OR_CODE)
    most = _MOST_CHANCE_OF_ENGLISH * (10 if has_short_answer and not has_english else 1)
    return str(ranked[0][0]) if chance < most else None


@cache
def identifier(with_chances: bool = False) -> LanguageIdentifier:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=with_chances)
