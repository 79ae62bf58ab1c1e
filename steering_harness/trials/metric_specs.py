"""How each kind of score in a task's samples becomes a figure."""

from collections.abc import Sequence

from steering_harness.results.estimates import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.tasks.metrics import PERPLEXITY
from steering_harness.trials.planning import ArmPlan


def unjudged_specs(
    plan: ArmPlan, samples: Sequence[Sample], of_analyses: Sequence[MetricSpec]
) -> list[MetricSpec]:
    judged, declared = plan.prepared_task.metrics.judged, {spec.name: spec for spec in of_analyses}
    names = dict.fromkeys(name for sample in samples for name in sample.scores if name not in judged)
    return [declared.get(name) or _computed(name, plan) for name in names]


def is_a_mean(name: str, plan: ArmPlan) -> bool:
    return name in plan.prepared_task.metrics.judged or _computed(name, plan).aggregation is None


def _computed(name: str, plan: ArmPlan) -> MetricSpec:
    metrics = plan.prepared_task.metrics
    if name == PERPLEXITY and name in metrics.own:
        return MetricSpec(name=name, aggregation="token_perplexity")
    is_of_an_analysis = name not in metrics.names and not plan.lm_task.gives(name)
    return MetricSpec(name=name, is_scale=is_of_an_analysis, aggregation=plan.lm_task.aggregation_name(name))
