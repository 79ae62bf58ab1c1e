"""Whether a task gives each of its analyses what it needs."""

from collections.abc import Sequence

from steering_harness.errors import InputError, unknown
from steering_harness.tasks.analyses import (
    FITTED,
    METHOD_COSINE,
    Analysis,
    Correlation,
    Discrimination,
    HeadAblation,
    MethodCosine,
)
from steering_harness.tasks.schema import Recipe
from steering_harness.tasks.selection import Task


def check_analyses(task: Task, metrics: Sequence[str]) -> None:
    if any(isinstance(analysis, MethodCosine) for analysis in task.spec.analyses):
        metrics = [*metrics, METHOD_COSINE]
    for index, analysis in enumerate(task.spec.analyses):
        if fault := _fault(analysis, task, metrics):
            raise InputError(f"{task.definition.place('analyses', index)}: {analysis.analysis}: {fault}")


def _fault(analysis: Analysis, task: Task, metrics: Sequence[str]) -> str | None:
    spec = task.spec
    if spec.steering is None or spec.controls_only:
        return "needs a steered arm"
    used = analysis.metrics if isinstance(analysis, Correlation) else ()
    for metric in (analysis.metric,) if isinstance(analysis, Discrimination | HeadAblation) else used:
        if metric not in metrics:
            return unknown("metric", metric, metrics)
    if isinstance(analysis, Discrimination) and not spec.controls:
        return "needs a control arm to tell the steered one from"
    if isinstance(analysis, MethodCosine):
        recipe = spec.steering.vector
        if not isinstance(recipe, Recipe) or "mean_diff" not in recipe.method:
            return "needs a recipe with mean_diff among its methods"
    if isinstance(analysis, FITTED):
        if spec.output_type != "multiple_choice":
            return "needs output_type: multiple_choice"
        if spec.training_split in (None, spec.scored_split):
            return "needs a training_split, whose documents are not scored"
    return None
