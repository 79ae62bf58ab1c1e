"""The `length` type of judge: a reply's words and characters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from steering_harness.judges.protocol import Case, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services


class LengthSpec(JudgeSpec):
    def build(self, services: Services) -> LengthJudge:
        return LengthJudge()


class LengthJudge(Judge[str]):
    metrics = scales = "words", "characters"
    coherent_only = False

    def query(self, case: Case) -> str:
        return case.response.strip()

    def decide(self, queries: Sequence[str]) -> Iterator[tuple[str, Judgement]]:
        for reply in queries:
            words, characters = len(reply.split()), len(reply)
            scores = {"words": float(words), "characters": float(characters)}
            yield reply, Judgement(scores, f"words: {words}; characters: {characters}")


PLUGIN = LengthSpec
