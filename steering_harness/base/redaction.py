"""Takes keys, tokens and passwords out of text that is about to be written."""

import os
import re
from functools import cache
from itertools import filterfalse
from urllib.parse import unquote

WITHHELD = "[withheld]"

_PIECE, _WORDLIKE_PIECE = 8, 12
"""So many characters give a secret away. A key such as `sk-no-key-required` must not take words along."""
_WORDLIKE = re.compile(r"[A-Z]?[a-z_-]*")
_KEY_VARIABLES = "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "OPENAI_API_KEY"
_KEY_SHAPES = re.compile(r"\b(?:sk-(?=[\w-]*[A-Za-z\d]{16})[\w-]+|hf_[A-Za-z\d]{20,})")
_MASKED = re.compile(r"(?<![\w-])([\w-]*)(?:\*+|\.{3,}|…)([\w-]*)")

# A password may hold an unescaped `@` or `/`. A port, or the `@revision` of a hub path, is none.
_ACCOUNT = re.compile(r"(?<=://)(?:[^\s/?#:]*:(?!:|\d+[/?#])[^\s'\"]*|[^\s/?#]*)@")
# urllib3 quotes an address without its scheme and host.
_QUERY = re.compile(r"""(://[^\s?#'"]*[?#]|/[^\s?#/]*\?(?=[\w.%-]+=))((?:(?!::)[^\s'"<>])*[^\s'"<>.,:;)])""")
_HARMLESS = re.compile(r"(?:download|dl|raw|export|format|output|gid|sheet|split|config|ref|revision)=.*")

_secrets: set[str] = set()


def keep_secret(secret: str | None) -> None:
    """From now on it is withheld wherever it is repeated: whole, cut short or in part."""
    if secret:
        _secrets.add(secret)


def redacted(message: str) -> str:
    """A message of ours, a library's or a server's. Redact first and cut after, so that no key is split."""
    for secret in _known():
        if _is_a_word(secret):
            # A path may hold it too.
            message = re.sub(rf"(?<![\w/\\[]){re.escape(secret)}(?![\w/\\]|\.\w)", WITHHELD, message)
    return without_keys(without_credentials(message))


def without_keys(text: str) -> str:
    """For text that may quote a model, whose addresses and ordinary words must stay."""
    if known := _known():
        text = _MASKED.sub(lambda match: WITHHELD if _is_masked(match, known) else match[0], text)
        text = _without_pieces(text, _pieces(known))
    return _KEY_SHAPES.sub(WITHHELD, text)


def without_credentials(text: str) -> str:
    """Its addresses lose their user and password, and all of a query but what picks a format or a part."""

    def parameter(match: re.Match[str]) -> str:
        name, equals, value = match[0].partition("=")
        if _HARMLESS.fullmatch(match[0]):
            return match[0]
        return f"{name}={WITHHELD}" if equals and value.strip("=") else WITHHELD

    text = _ACCOUNT.sub("", text)
    return _QUERY.sub(lambda match: match[1] + re.sub(r"[^&#]+", parameter, match[2]), text)


def keep_credentials_secret(address: str) -> None:
    """Libraries and servers repeat them outside the address too."""
    accounts = (part for match in _ACCOUNT.findall(address) for part in match[:-1].split(":", 1)[-1:])
    parameters = (part for _, query in _QUERY.findall(address) for part in query.split("&"))
    values = (part.partition("=")[2] for part in parameters if re.match(r"(?i)[^=]*(token|key|sig)", part))
    for secret in *accounts, *values:
        if len(secret) >= _PIECE and secret != WITHHELD:
            _secrets.update((secret, unquote(secret)))


def _known() -> frozenset[str]:
    given = (os.environ.get(name, "").strip() for name in _KEY_VARIABLES)
    # A short value there is a stand-in such as EMPTY.
    return frozenset((*_secrets, *(key for key in given if len(key) >= _WORDLIKE_PIECE)))


def _is_a_word(secret: str) -> bool:
    """As a stand-in key is, such as `test` or `anything`. Models and judges use those words too."""
    return len(secret) < (_WORDLIKE_PIECE if _WORDLIKE.fullmatch(secret) else _PIECE)


def _is_masked(match: re.Match[str], secrets: frozenset[str]) -> bool:
    """As in `sk-ab12****wxyz`."""
    start, end = match.groups()
    is_telling = (start and end) or not _WORDLIKE.fullmatch(start + end)
    return bool(is_telling and len(start + end) >= 4) and any(
        secret.startswith(start) and secret.endswith(end) for secret in secrets
    )


@cache
def _pieces(secrets: frozenset[str]) -> dict[str, list[str]]:
    """What gives a secret away, by its first characters."""
    pieces: dict[str, list[str]] = {}
    for secret in filterfalse(_is_a_word, secrets):
        for start in range(len(secret) - _PIECE + 1):
            head, longer = secret[start : start + _PIECE], secret[start : start + _WORDLIKE_PIECE]
            if not _WORDLIKE.fullmatch(head):
                pieces.setdefault(head, []).append(head)
            if len(longer) == min(len(secret), _WORDLIKE_PIECE):
                pieces.setdefault(head, []).append(longer)
    return pieces


def _without_pieces(text: str, pieces: dict[str, list[str]]) -> str:
    if not any(head in text for head in pieces):
        return text
    kept, end = [], None
    for start in range(len(text) - _PIECE + 1):
        for piece in pieces.get(text[start : start + _PIECE], ()):
            if text.startswith(piece, start):
                if end is None or start > end:
                    kept += [text[end or 0 : start], WITHHELD]
                end = max(end or 0, start + len(piece))
    return "".join(kept) + text[end or 0 :]
