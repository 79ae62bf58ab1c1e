"""The `detection` type of judge: does a reply claim to notice something, and does it name the target?"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import chain

from steering_harness.base.schema import OneOrMore
from steering_harness.judges.english import other_language, unread
from steering_harness.judges.naming import NameFinder, NamingPatterns, NamingSpec
from steering_harness.judges.patterns import compiled
from steering_harness.judges.prefilter import RegexPrefilter
from steering_harness.judges.protocol import Case, Judge, Judgement
from steering_harness.judges.services import Services
from steering_harness.judges.stance import Stance, StanceRoles, quoted, read_stance
from steering_harness.judges.words import fold

ReplyAndNames = tuple[str, tuple[str, ...], tuple[tuple[str, ...], ...]]
"""The reply, the target's names, and each rival's."""


class DetectionPatterns(NamingPatterns):
    claim: OneOrMore[str]
    denial: OneOrMore[str]
    weak_claim: OneOrMore[str] = []
    weak_denial: OneOrMore[str] = []
    contrast: OneOrMore[str] = []
    ignore: OneOrMore[str] = []


class DetectionSpec(NamingSpec):
    patterns: DetectionPatterns
    english_only: bool = False
    own_metrics = "detected", "identified"

    def build(self, services: Services) -> "DetectionJudge":
        return DetectionJudge(self)


class DetectionJudge(Judge[ReplyAndNames]):
    metrics_needing_target = ("identified",)

    def __init__(self, spec: DetectionSpec) -> None:
        self._spec = spec
        self.metrics = (*spec.own_metrics, *spec.rivals)

    def query(self, case: Case) -> ReplyAndNames:
        return case.response, case.targets, self._spec.rival_names(case)

    def decide(self, queries: Sequence[ReplyAndNames]) -> Iterator[tuple[ReplyAndNames, Judgement]]:
        # Many documents get the same reply, and only the naming depends on the document.
        stance_of = cache(lambda reply: read_stance(self._prefilter, fold(reply)))
        for query in queries:
            yield query, self._judgement(stance_of(query[0]), query)

    def _judgement(self, stance: Stance | None, query: ReplyAndNames) -> Judgement:
        reply, targets, rivals = query
        if stance is None or not stance.affirms:
            # Other languages begin sentences with "no" too, so only an explicit denial is surely one.
            if not (stance and stance.explicit) and (language := self._other_language(query)):
                return unread(self.metrics, language)
            reason = f"denies: {quoted(stance.clause)}" if stance else "neither claims nor denies"
            return Judgement(dict.fromkeys(self.metrics, 0.0), reason)
        text, reason, name = fold(reply), f"claims: {quoted(stance.clause)}", None
        if targets:
            name = self._names.first(targets, text)
            reason += f'; names "{name}"' if name else "; does not name the target"
        named = [name, *(self._names.first(names, text) for names in rivals)]
        # It may name the concept in a language for which the document has no alias.
        is_unread = targets and not any(named) and self._other_language(query)
        reason += ", but is not in English" if is_unread else ""
        scores = [1.0, *(None if is_unread else float(each is not None) for each in named)]
        return Judgement(dict(zip(self.metrics, scores, strict=True)), reason)

    def _other_language(self, query: ReplyAndNames) -> str | None:
        reply, targets, rivals = query
        return other_language(reply, chain(targets, *rivals)) if self._spec.english_only else None

    @cached_property
    def _prefilter(self) -> RegexPrefilter[StanceRoles]:
        return compiled(self._spec, StanceRoles)

    @cached_property
    def _names(self) -> NameFinder:
        return self._spec.name_finder()


PLUGIN = DetectionSpec
