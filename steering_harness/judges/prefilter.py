"""Rules most of a judge's expressions out of a clause in one pass.

Python's `re` tries every alternative at every position. RE2 reads a text once for all expressions, but has no
lookarounds. So RE2 gets a looser form of each expression, and `re` runs only those that it lets through.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Generic, TypeVar

import re2
import regex

Roles = TypeVar("Roles")

_NEVER = re.compile(r"\A(?!)")
_LITERAL = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]"
_LOOKAROUND = rf"\(\?<?[=!](?<inside>(?:{_LITERAL}|[^()]|\((?&inside)\))*+)\)"
_POSSESSIVE_MARK = r"(?<=[^\\][+*?]|\d,?\})\+"
_NARROWING = regex.compile(f"(?:{_LITERAL})(*SKIP)(*FAIL)|{_LOOKAROUND}|{_POSSESSIVE_MARK}")
_READ_DIFFERENTLY = "{,", "[:"


class RegexPrefilter(Generic[Roles]):
    def __init__(self, roles: Callable[..., Roles], expressions: Mapping[str, re.Pattern[str]]) -> None:
        """`roles` takes the expressions as keyword arguments."""
        self.all = roles(**expressions)
        options = re2.Options()
        options.log_errors, options.max_mem = False, 1 << 30
        self._loosened = re2.Set.SearchSet(options)
        for expression in expressions.values():
            self._add(expression.pattern)
        self._loosened.Compile()

        @cache
        def only(*kept: int) -> Roles:
            numbered = enumerate(expressions.items())
            return roles(**{name: each if index in kept else _NEVER for index, (name, each) in numbered})

        self._only = only
        # A clause is asked about several times running.
        self.for_text = lru_cache(maxsize=1)(self._for_text)

    def _for_text(self, text: str) -> Roles:
        """The roles, where each that cannot match `text` is an expression that fails at once."""
        # Outside these, the two libraries disagree on what a letter, a space or the end is.
        if text.isascii() and text.isprintable():
            return self._only(*self._loosened.Match(text.encode()) or ())
        return self.all

    def _add(self, source: str) -> None:
        """An expression that RE2 cannot take is let through everywhere."""
        is_portable = not any(part in source for part in _READ_DIFFERENTLY)
        try:
            self._loosened.Add(_NARROWING.sub(_loose, source) if is_portable else "")
        except re2.error:
            self._loosened.Add("")


def _loose(part: regex.Match[str]) -> str:
    """An empty group keeps any repeat after a lookaround from passing to what came before."""
    return "" if part[0] == "+" else "(?:)"
