"""The regular expressions of a judge file, which may use named terms as `{name}`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Self, TypeVar

from pydantic import model_validator

from steering_harness.base.errors import unknown
from steering_harness.base.schema import KeyPath, Schema, fault_at
from steering_harness.judges.prefilter import RegexPrefilter
from steering_harness.judges.protocol import JudgeSpec
from steering_harness.judges.words import fold

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Roles = TypeVar("Roles", bound="DataclassInstance")

MATCHES_EVERYWHERE = "this pattern matches empty text, so it would match everywhere"

_PART = re.compile(
    r"(?P<escape>\\.)|(?P<set>\[\^?\]?(?:\\.|[^\]\\])*\])|\{(?P<term>[^\W\d]\w*)\}|(?P<group>\((?!\?))"
    r"|(?P<text>[^\\\[{(]+)"
)
_ANY_TERM = "x+"


class PhraseSpec(JudgeSpec):
    """A judge whose `patterns` holds a list of expressions for each role."""

    terms: dict[str, str] = {}
    patterns: Schema

    @model_validator(mode="after")
    def _check_expressions(self) -> Self:
        # A term may use those above it, so none can use itself.
        for index, (name, source) in enumerate(self.terms.items()):
            _outline(source, list(self.terms)[:index], ("terms", name))
        for role, sources in self.patterns:
            for index, source in enumerate(sources):
                if _outline(source, self.terms, path := ("patterns", role, index)).fullmatch(""):
                    raise fault_at(path, MATCHES_EVERYWHERE)
        return self


def compiled(spec: PhraseSpec, roles: type[Roles]) -> RegexPrefilter[Roles]:
    """Each field of the dataclass `roles` gets the expression for the role of that name."""
    any_of = Compiler(spec.terms).any_of
    return RegexPrefilter(
        roles, {role.name: any_of(getattr(spec.patterns, role.name)) for role in fields(roles)}
    )


def _outline(source: str, terms: Iterable[str], path: KeyPath) -> re.Pattern[str]:
    """Terms are left out, which makes this several times quicker than compiling the real thing."""
    known = dict.fromkeys(terms, _ANY_TERM)
    try:
        # After the bar, a global flag is refused, as it would be once patterns are joined.
        return re.compile("(?!)|" + _expand(source, known))
    except KeyError as error:
        raise fault_at(path, unknown("term", error.args[0], known)) from None
    except (re.error, OverflowError, RecursionError) as error:
        raise fault_at(path, f"not a valid regular expression: {getattr(error, 'msg', error)}") from None


class Compiler:
    def __init__(self, terms: Mapping[str, str]) -> None:
        self._terms: dict[str, str] = {}
        for name, source in terms.items():
            self._terms[name] = _expand(source, self._terms)

    def any_of(self, sources: Iterable[str], before: str = r"\b", after: str = r"\b") -> re.Pattern[str]:
        """One expression for folded text. By default it matches whole words only."""
        either = "|".join(_expand(source, self._terms) for source in sources) or "(?!)"
        return re.compile(f"{before}(?:{either}){after}")


def _expand(source: str, terms: Mapping[str, str]) -> str:
    def rewritten(part: re.Match[str]) -> str:
        match part.lastgroup:
            case "term":
                return f"(?:{terms[part['term']]})"
            case "group":
                return "(?:"  # Nothing reads the captures, and they slow matching down.
            case "text":
                # Letters only: a full-width bracket must not turn into syntax.
                return re.sub(r"[\w‘’“”]+", lambda word: fold(word[0]), part[0])
            case _:
                return part[0]

    return _PART.sub(rewritten, source)
