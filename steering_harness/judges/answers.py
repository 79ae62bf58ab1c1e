"""What every kind of judge is spared: reasoning blocks, and cases that it has already been given."""

from collections.abc import Sequence
from dataclasses import dataclass

from steering_harness.judges.protocol import Case, Judge, Verdict
from steering_harness.judges.reasoning import without_reasoning


@dataclass(frozen=True)
class AnswerJudge:
    inner: Judge

    @property
    def metrics(self) -> Sequence[str]:
        return self.inner.metrics

    @property
    def metrics_needing_target(self) -> Sequence[str]:
        return self.inner.metrics_needing_target

    def judge(self, cases: Sequence[Case]) -> list[Verdict]:
        answers = [_answer(case) for case in cases]
        distinct = [answer for answer in dict.fromkeys(answers) if answer]
        verdicts = dict(zip(distinct, self.inner.judge(distinct), strict=True))
        unfinished = Verdict(dict.fromkeys(self.metrics), "the reply ends inside a reasoning block")
        return [verdicts[answer] if answer else unfinished for answer in answers]


def _answer(case: Case) -> Case | None:
    text = without_reasoning(case.prompt, case.response)
    return None if text is None else Case(case.prompt, text, case.targets)
