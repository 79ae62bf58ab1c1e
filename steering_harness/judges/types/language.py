"""The `language` type of judge: is a reply in the language that is wanted?"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from steering_harness.base.errors import InputError, unknown
from steering_harness.files.templates import render, variables
from steering_harness.judges.english import identifier
from steering_harness.judges.protocol import Case, CaseTemplate, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services

ReplyAndLanguage = tuple[str, str | None]

_REGION = re.compile(r"[-_].*")


class LanguageSpec(JudgeSpec):
    language: CaseTemplate
    names: dict[str, str] = {}
    """Other spellings of a language, such as its English name, and the code of each."""

    def build(self, services: Services) -> LanguageJudge:
        return LanguageJudge(self)


class LanguageJudge(Judge[ReplyAndLanguage]):
    metrics = ("in_language",)

    def __init__(self, spec: LanguageSpec) -> None:
        self._template = spec.language
        self._codes = {name.lower(): code for name, code in spec.names.items()}
        self.metrics_needing_target = self.metrics if "target" in variables(spec.language) else ()

    def query(self, case: Case) -> ReplyAndLanguage:
        if self.metrics_needing_target and not case.targets:
            return "", None
        return case.response, self._code(str(render(self._template, case.variables(), keep_type=True)))

    def decide(self, queries: Sequence[ReplyAndLanguage]) -> Iterator[tuple[ReplyAndLanguage, Judgement]]:
        for query in queries:
            reply, wanted = query
            if wanted is None:
                yield query, Judgement({"in_language": None}, "no target names a language")
            elif not any(map(str.isalpha, reply)):
                yield query, Judgement({"in_language": 0.0}, "no letters")
            else:
                found = identifier().classify(reply)[0]
                yield query, Judgement({"in_language": float(found == wanted)}, f"reads as {found}")

    def _code(self, language: str) -> str:
        name = language.strip().lower()
        code = self._codes.get(name) or _REGION.sub("", name)
        if code not in identifier().labels:
            raise InputError(unknown("language", language, [*identifier().labels, *self._codes]))
        return code


PLUGIN = LanguageSpec
