"""A run's samples so far. Whatever goes wrong after the model has answered, they are saved."""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Self

from steering_harness.base.errors import RunFailed
from steering_harness.base.progress import notify
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.results.run_record import JudgedMetrics, Layout
from steering_harness.results.samples import Sample
from steering_harness.results.store import RunFiles, with_redacted_reasons


class SampleStore:
    def __init__(self, files: RunFiles | None, layout: Layout) -> None:
        self.files, self._layout = files, layout
        self.samples: dict[str, Sequence[Sample]] = {}
        self._judged_tasks: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: TracebackType | None) -> None:
        if error is not None and self.files and self.samples:
            try:
                self.save()
            except RunFailed as later:
                # The first fault is the one to report.
                notify(str(later))
            else:
                notify(f"The samples are saved in {self.files.samples_pattern}")

    def save(self) -> None:
        if self.files:
            self.files.write_samples(self.samples, self._layout)

    def judge(self, judge_set: JudgeSet, judged: Mapping[str, JudgedMetrics]) -> None:
        """The tasks that have come in since the last call."""
        new = {
            task: own for task, own in self.samples.items() if task not in self._judged_tasks and judged[task]
        }
        if new:
            # A judge can take hours, and loading one can get the process killed.
            self.save()
        for scored in judge_set.scored(new, judged):
            self.samples |= {task: with_redacted_reasons(own) for task, own in scored.items()}
        self._judged_tasks.update(new)
