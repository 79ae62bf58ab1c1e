"""All that a run needs apart from a model, read and checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from steering_harness.analyses.task_analyses import TaskAnalyses
from steering_harness.base.errors import InputError, about
from steering_harness.files.documents import Datasets
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.tasks.checks import check_tradeoff
from steering_harness.tasks.selection import TaskSet
from steering_harness.tasks.task import Task
from steering_harness.trials.preparing import PreparedTask, TaskPreparer, check_documents


@dataclass(frozen=True)
class PreparedRun:
    task_set: TaskSet
    tasks: Sequence[PreparedTask]
    analyses: Mapping[str, TaskAnalyses]
    judge_set: JudgeSet


class RunPreparer:
    """Making one checks all that needs no data."""

    def __init__(self, task_set: TaskSet, judge_set: JudgeSet, datasets: Datasets, seed: int) -> None:
        self._task_set, self._judge_set, self._datasets = task_set, judge_set, datasets
        self._preparer = TaskPreparer(judge_set, datasets, seed, task_set.open_vectors)
        metrics = self._preparer.checked_metrics(task_set)
        self._analyses = {task.name: TaskAnalyses.checked(task, own.names) for task, own in metrics.items()}
        reported = {
            task: [*own.names, *self._analyses[task.name].figure_names()] for task, own in metrics.items()
        }
        for group in task_set.groups.values():
            check_tradeoff(group, reported)

    def prepare(self, task: Task) -> PreparedTask:
        prepared, analyses = self._preparer.prepare(task), self._analyses[task.name]
        with about(f"task {task.name}"):
            analyses.prepare(prepared, self._preparer.vector_inputs)
            return self._preparer.with_fitting(prepared) if analyses.need_fitting else prepared

    def prepare_all(self) -> PreparedRun:
        tasks = list(map(self.prepare, self._task_set.tasks.values()))
        for name in sorted(self._datasets.unused_files):
            raise InputError(f"--dataset: no selected task reads {name!r}")
        check_documents(tasks)
        return PreparedRun(self._task_set, tasks, self._analyses, self._judge_set)
