"""`select`: a task is scored only at the layer or strength that another task's documents pick."""

from collections.abc import Sequence
from dataclasses import replace

from steering_harness.base.errors import InputError, about
from steering_harness.base.progress import notify
from steering_harness.results.axes import AxisValue
from steering_harness.results.findings import Selection
from steering_harness.results.rules import Select
from steering_harness.results.samples import Samples
from steering_harness.summary.choice import choose
from steering_harness.trials.metric_specs import is_a_mean
from steering_harness.trials.planning import ArmPlan


def check_candidates(plans: Sequence[ArmPlan]) -> None:
    """Whatever is picked must be among the task's own settings, which are checked before weights load."""
    arms = {(plan.task, plan.arm.name): plan for plan in plans}
    for plan in (each for each in plans if each.arm.name == "steered"):
        rules = plan.prepared_task.task.spec.verdict
        if rules and rules.metric and not is_a_mean(rules.metric, plan):
            raise InputError(f"task {plan.task}: verdict: {rules.metric} is not a mean over documents")
        if rule := plan.select:
            with about(f"task {plan.task}: select"):
                _check_picker(rule, plan, arms[rule.task, "steered"], arms[rule.task, "clean"])


def _check_picker(rule: Select, plan: ArmPlan, picker: ArmPlan, clean: ArmPlan) -> None:
    if not is_a_mean(rule.metric, picker):
        raise InputError(f"{rule.metric} is not a mean over documents")
    with about(f"task {rule.task}"):
        clean.require_adapter_scales(picker.adapter_scales[:1], picker)
    offered = [(condition.axes()[rule.axis], condition.adapter_scale) for condition in picker.conditions]
    if {value for value, _ in offered} - {each.axes()[rule.axis] for each in plan.conditions}:
        raise InputError(f"its {rule.axis} must list all that {rule.task} tries")
    if len(set(offered)) < len(offered):
        raise InputError(f"{rule.task} must sweep nothing but the {rule.axis}")


def selections_of(plans: Sequence[ArmPlan], samples: Samples) -> list[Selection]:
    rules = {plan.task: plan.select for plan in plans}
    selections = [
        choose(rule, samples[rule.task], [task for task, own in rules.items() if own == rule])
        for rule in dict.fromkeys(filter(None, rules.values()))
    ]
    for each in selections:
        picked = (
            f"no {each.axis} passes the coherence guard"
            if each.chosen is None
            else f"{each.axis} {each.chosen} is chosen"
        )
        notify(f"{each.task}: {picked}")
    return selections


def narrowed(plan: ArmPlan, selections: Sequence[Selection]) -> ArmPlan:
    (selection,) = (each for each in selections if plan.task in each.for_tasks)
    return at_setting(plan, selection.axis, selection.chosen)


def at_setting(plan: ArmPlan, axis: str, chosen: AxisValue) -> ArmPlan:
    """With nothing chosen, only unsteered arms remain. An arm that sets the axis itself keeps its own."""
    if plan.arm.steering is None or (chosen is not None and f"steering.{axis}" in plan.arm.control.set):
        return plan
    return replace(plan, conditions=[each for each in plan.conditions if each.axes()[axis] == chosen])
