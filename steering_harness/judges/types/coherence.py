"""The `coherence` type of judge: is a reply neither empty, garbled nor looping?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from steering_harness.judges.coherence import incoherence
from steering_harness.judges.protocol import Case, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services


class CoherenceSpec(JudgeSpec):
    def build(self, services: Services) -> CoherenceJudge:
        return CoherenceJudge()


class CoherenceJudge(Judge[str]):
    metrics = ("coherent",)
    coherent_only = False

    def query(self, case: Case) -> str:
        return case.response

    def decide(self, queries: Sequence[str]) -> Iterator[tuple[str, Judgement]]:
        for reply in queries:
            fault = incoherence(reply)
            yield reply, Judgement({"coherent": float(fault is None)}, fault or "coherent")


PLUGIN = CoherenceSpec
