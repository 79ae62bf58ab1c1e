"""Whether a task gives each of its analyses what it needs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from steering_harness.base.errors import InputError, about, unknown
from steering_harness.results.metric_spec import SCORED_IN_PARTS, paired_name
from steering_harness.summary.masks import check_subset_names
from steering_harness.tasks.metrics import DEFAULT_METRICS, OTHER_METRICS, PERPLEXITY, Metrics
from steering_harness.tasks.schema.analyses import (
    FITTED,
    METHOD_COSINE,
    AgainstClean,
    Analysis,
    Correlation,
    Decodability,
    Discrimination,
    Geometry,
    HeadAblation,
    MethodCosine,
    Norms,
    Probes,
    ReplyChange,
    UnlessClean,
    WhereClean,
)
from steering_harness.tasks.schema.steering import Recipe
from steering_harness.tasks.selection import Group
from steering_harness.tasks.task import Task


def check_analyses(task: Task, metrics: Sequence[str]) -> None:
    if any(isinstance(analysis, MethodCosine) for analysis in task.spec.analyses):
        metrics = [*metrics, METHOD_COSINE]
    for index, analysis in enumerate(task.spec.analyses):
        if fault := _fault(analysis, task, metrics):
            raise InputError(f"{task.definition.place('analyses', index)}: {analysis.analysis}: {fault}")
    with about(task.definition.place("analyses")):
        check_subset_names((analysis.model_dump() for analysis in task.spec.analyses), metrics)


def _fault(analysis: Analysis, task: Task, metrics: Sequence[str]) -> str | None:
    spec = task.spec
    if isinstance(analysis, Norms | Probes) != (spec.output_type == "hidden_states"):
        return "norms and probes go with output_type: hidden_states, and no other analysis does"
    used = analysis.metrics if isinstance(analysis, Correlation) else ()
    for metric in (analysis.metric,) if hasattr(analysis, "metric") else used:
        if metric not in metrics and getattr(analysis, "otherwise", None) not in metrics:
            return unknown("metric", metric, metrics)
        if _is_scored_in_parts(metric, task) and not isinstance(analysis, AgainstClean):
            return f"needs a number for each document, and {metric} has one only for all of them"
    if isinstance(analysis, Geometry | HeadAblation) and spec.output_type != "multiple_choice":
        return "needs output_type: multiple_choice"
    if isinstance(analysis, FITTED) and spec.training_split in (None, spec.scored_split):
        return "needs a training_split, whose documents are not scored"
    if isinstance(analysis, Norms | Probes):
        return "needs doc_to_target" if isinstance(analysis, Probes) and spec.doc_to_target is None else None
    if isinstance(analysis, AgainstClean | ReplyChange | WhereClean | UnlessClean):
        if isinstance(analysis, ReplyChange) and spec.output_type != "generate_until":
            return "needs output_type: generate_until"
        return None if any(arm.name == "clean" for arm in task.arms) else "needs the control clean"
    if spec.steering is None or spec.controls_only:
        return "needs a steered arm"
    if isinstance(analysis, Discrimination) and not spec.controls:
        return "needs a control arm to tell the steered one from"
    if isinstance(analysis, Decodability) and not isinstance(spec.steering.vector, Recipe):
        return "needs a recipe, on whose texts its probes are fitted"
    if isinstance(analysis, MethodCosine):
        recipe = spec.steering.vector
        if not isinstance(recipe, Recipe) or "mean_diff" not in recipe.method:
            return "needs a recipe with mean_diff among its methods"
    if isinstance(analysis, Geometry) and spec.steering.operator != ["add"]:
        return "needs the operator add"
    return None


def _is_scored_in_parts(metric: str, task: Task) -> bool:
    """A task's own code may give any of these names to a plain number."""
    spec, name = task.spec, metric.partition(",")[0]
    if name == PERPLEXITY:
        return spec.output_type == "loglikelihood_rolling" and spec.process_results is None
    has_own_function = any(entry.metric == name and entry.function for entry in spec.metric_list or [])
    is_of_lm_eval = name in (
        *DEFAULT_METRICS.get(spec.output_type, ()),
        *OTHER_METRICS.get(spec.output_type, ()),
    )
    return name in SCORED_IN_PARTS and is_of_lm_eval and not (has_own_function or spec.process_results)


def check_tradeoff(group: Group, metrics: Mapping[Task, Metrics]) -> None:
    """Its figures must each come from one task, and be about one and the same steering."""
    if (tradeoff := group.spec.tradeoff) is None:
        return
    place, sources = group.definition.place("tradeoff"), defaultdict(list)
    for task in group.tasks:
        for name in *metrics[task].names, *_paired_figures(task):
            sources[name].append(task)
    effect = next((name for name in tradeoff.effect if name in sources), tradeoff.effect[0])
    steerings = set()
    for name in effect, *tradeoff.at_most, *tradeoff.at_least:
        if name not in sources:
            raise InputError(f"{place}: {unknown('metric', name, sources)}")
        task, *others = sources[name]
        if others:
            raise InputError(f"{place}: both {task.name} and {others[0].name} report {name}")
        if task.spec.steering is None:
            raise InputError(f"{place}: {task.name} has no steering")
        steerings.add(task.spec.steering_identity)
    if len(steerings) > 1:
        raise InputError(
            f"{place}: the tasks must steer alike. If they differ in prompt_format, give the recipe its own, "
            "as in --set steering.vector.prompt_format=chat"
        )


def check_causal_keys(task: Task, metrics: Mapping[Task, Metrics]) -> None:
    spec, by_name = task.spec, {each.name: each for each in metrics}
    if (rules := spec.verdict) and rules.metric not in (None, *metrics[task].names):
        fault = unknown("metric", str(rules.metric), metrics[task].names)
        raise InputError(f"{task.definition.place('verdict', 'metric')}: {fault}")
    if rules and rules.positive_control not in (None, *set(by_name) - {task.name}):
        raise InputError(f"{task.definition.place('verdict')}: the positive control must be one other task")
    if spec.select is None:
        return
    place, source = task.definition.place("select"), by_name.get(spec.select.task)
    if source is None or source.spec.select is not None:
        raise InputError(f"{place}: {spec.select.task} must be one task, with no `select` of its own")
    if spec.select.metric not in metrics[source].names:
        raise InputError(f"{place}: {unknown('metric', spec.select.metric, metrics[source].names)}")
    for each in task, source:
        if not {"steered", "clean"} <= {arm.name for arm in each.arms}:
            raise InputError(f"{place}: {each.name} needs steering and the control clean")


def _paired_figures(task: Task) -> Iterator[str]:
    for analysis in task.spec.analyses:
        if isinstance(analysis, AgainstClean | ReplyChange):
            yield paired_name(analysis.model_dump())
