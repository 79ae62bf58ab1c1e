"""`select`: a task is scored only at the layer or strength that another task's documents pick."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify
from steering_harness.results.samples import Sample
from steering_harness.summary.choice import choose
from steering_harness.tasks.schema.analyses import UnlessClean
from steering_harness.trials.metric_specs import is_a_mean
from steering_harness.trials.planning import ArmPlan


def check_candidates(plans: Sequence[ArmPlan]) -> None:
    """Whatever is picked must be among the task's own settings, which are checked before weights load."""
    steered = {plan.prepared_task.task.name: plan for plan in plans if plan.arm.name == "steered"}
    for plan in plans:
        if any(isinstance(each, UnlessClean) for each in plan.prepared_task.task.spec.analyses):
            _check_has_clean(plan, plans, "unless_clean")
    for name, plan in steered.items():
        spec = plan.prepared_task.task.spec
        if spec.verdict and spec.verdict.metric and not is_a_mean(spec.verdict.metric, plan):
            raise InputError(f"task {name}: verdict: {spec.verdict.metric} is not a mean over documents")
        if rule := spec.select:
            if not is_a_mean(rule.metric, steered[rule.task]):
                raise InputError(f"task {name}: select: {rule.metric} is not a mean over documents")
            _check_has_clean(steered[rule.task], plans, "select", only_lowest=True)
            offered = [condition.axes() for condition in steered[rule.task].conditions]
            if {axes[rule.axis] for axes in offered} - {each.axes()[rule.axis] for each in plan.conditions}:
                raise InputError(f"task {name}: select: its {rule.axis} must list all that {rule.task} tries")
            if len({(axes[rule.axis], axes["adapter_scale"]) for axes in offered}) < len(offered):
                raise InputError(f"task {name}: select: {rule.task} must sweep nothing but the {rule.axis}")


def _check_has_clean(plan: ArmPlan, plans: Sequence[ArmPlan], key: str, only_lowest: bool = False) -> None:
    """These keys read the clean reply of the same weights."""
    task = plan.prepared_task.task.name
    (clean,) = (each for each in plans if (each.prepared_task.task.name, each.arm.name) == (task, "clean"))
    scales = sorted({condition.weights.adapter_scale for condition in plan.conditions})
    for scale in scales[:1] if only_lowest else scales:
        if all(condition.weights.adapter_scale != scale for condition in clean.conditions):
            raise InputError(
                f"task {task}: {key}: the arm {plan.arm.name} runs at adapter scale {scale:g}, "
                "so the arm clean must too"
            )


def selections(plans: Sequence[ArmPlan], samples: Mapping[str, Sequence[Sample]]) -> list[dict[str, Any]]:
    rules = {plan.prepared_task.task.name: plan.prepared_task.task.spec.select for plan in plans}
    made = []
    for rule in dict.fromkeys(filter(None, rules.values())):
        choice = choose(rule.model_dump(), samples[rule.task])
        picked = (
            f"no {rule.axis} passes the coherence guard"
            if choice["chosen"] is None
            else f"{rule.axis} {choice['chosen']} is chosen"
        )
        notify(f"{rule.task}: {picked}")
        made.append(choice | {"for": [name for name, own in rules.items() if own == rule]})
    return made


def narrowed(plan: ArmPlan, choices: Sequence[Mapping[str, Any]]) -> ArmPlan:
    """With nothing chosen, only unsteered arms remain. An arm that sets the axis itself keeps its own."""
    choice = next(each for each in choices if plan.prepared_task.task.name in each["for"])
    axis, chosen = choice["axis"], choice["chosen"]
    if plan.arm.steering is None or (chosen is not None and f"steering.{axis}" in plan.arm.control.set):
        return plan
    return replace(plan, conditions=[each for each in plan.conditions if each.axes()[axis] == chosen])
