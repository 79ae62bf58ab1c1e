"""How each kind of score in a task's samples becomes a figure."""

from collections.abc import Sequence

from steering_harness.analyses.kinds import probes as states
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.summary.aggregations import perplexity
from steering_harness.tasks.metrics import PERPLEXITY
from steering_harness.trials.planning import ArmPlan


def metric_specs_of(plan: ArmPlan, judge_set: JudgeSet, samples: Sequence[Sample]) -> list[MetricSpec]:
    judged = plan.prepared_task.metrics.judged
    others = dict.fromkeys(name for sample in samples for name in sample.scores if name not in judged)
    return judge_set.metric_specs(judged) + [_computed(name, plan) for name in others]


def is_a_mean(name: str, plan: ArmPlan) -> bool:
    return name in plan.prepared_task.metrics.judged or _computed(name, plan).aggregation is None


def _computed(name: str, plan: ArmPlan) -> MetricSpec:
    metrics = plan.prepared_task.metrics
    if plan.arm.spec.output_type == "hidden_states":
        return states.MEASURES[name]
    if name == PERPLEXITY and name in metrics.own:
        return MetricSpec(name, name, aggregation=perplexity)
    is_of_an_analysis = name not in metrics.names and not plan.lm_task.gives(name)
    return MetricSpec(name, name, aggregation=plan.lm_task.aggregation(name), is_scale=is_of_an_analysis)
