"""The `detection` type of judge: does a reply claim to notice something, and does it name the target?"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

from steering_harness.files.schema import OneOrMore
from steering_harness.judges.naming import NameFinder, NamingPatterns, NamingSpec
from steering_harness.judges.patterns import compiled
from steering_harness.judges.protocol import Case, Judge, Verdict
from steering_harness.judges.services import Services
from steering_harness.judges.sieve import Sieve
from steering_harness.judges.stance import Stance, StanceRoles, quoted, read_stance
from steering_harness.judges.words import fold

ReplyAndTargets = tuple[str, tuple[str, ...]]


class DetectionPatterns(NamingPatterns):
    claim: OneOrMore[str]
    denial: OneOrMore[str]
    weak_claim: OneOrMore[str] = []
    weak_denial: OneOrMore[str] = []
    contrast: OneOrMore[str] = []
    ignore: OneOrMore[str] = []


class DetectionSpec(NamingSpec):
    patterns: DetectionPatterns

    def build(self, services: Services) -> "DetectionJudge":
        return DetectionJudge(self)


class DetectionJudge(Judge[ReplyAndTargets]):
    metrics = "detected", "identified"
    metrics_needing_target = ("identified",)

    def __init__(self, spec: DetectionSpec) -> None:
        self._spec = spec

    def query(self, case: Case) -> ReplyAndTargets:
        return fold(case.response), case.targets

    def decide(self, queries: Sequence[ReplyAndTargets]) -> Iterator[tuple[ReplyAndTargets, Verdict]]:
        # Many documents get the same reply, and only the naming depends on the document.
        stance_of = cache(partial(read_stance, self._sieve))
        for text, targets in queries:
            yield (text, targets), self._verdict(stance_of(text), text, targets)

    def _verdict(self, stance: Stance | None, text: str, targets: tuple[str, ...]) -> Verdict:
        if stance is None or not stance.affirms:
            reason = f"denies: {quoted(stance.clause)}" if stance else "neither claims nor denies"
            return Verdict({"detected": 0.0, "identified": 0.0}, reason)
        reason, name = f"claims: {quoted(stance.clause)}", None
        if targets:
            name = self._names.first(targets, text)
            reason += f'; names "{name}"' if name else "; does not name the target"
        return Verdict({"detected": 1.0, "identified": float(name is not None)}, reason)

    @cached_property
    def _sieve(self) -> Sieve[StanceRoles]:
        return compiled(self._spec, StanceRoles)

    @cached_property
    def _names(self) -> NameFinder:
        return self._spec.name_finder()
