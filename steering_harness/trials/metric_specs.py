"""How each kind of score in a task's samples becomes a figure."""

from collections.abc import Sequence

from steering_harness.analyses import states
from steering_harness.judges.judge_set import Panel
from steering_harness.results.metric_spec import Measure
from steering_harness.results.samples import Sample
from steering_harness.summary.aggregations import perplexity
from steering_harness.tasks.metrics import PERPLEXITY
from steering_harness.trials.planning import ArmPlan


def measures_of(plan: ArmPlan, panel: Panel, samples: Sequence[Sample]) -> list[Measure]:
    judged = plan.material.metrics.judged
    others = dict.fromkeys(name for sample in samples for name in sample.scores if name not in judged)
    return panel.measures(judged) + [_computed(name, plan) for name in others]


def is_a_mean(name: str, plan: ArmPlan) -> bool:
    return name in plan.material.metrics.judged or _computed(name, plan).aggregation is None


def _computed(name: str, plan: ArmPlan) -> Measure:
    metrics = plan.material.metrics
    if plan.arm.spec.output_type == "hidden_states":
        return states.MEASURES[name]
    if name == PERPLEXITY and name in metrics.own:
        return Measure(name, name, aggregation=perplexity)
    is_of_an_analysis = name not in metrics.names and not plan.bridge.gives(name)
    return Measure(name, name, aggregation=plan.bridge.aggregation(name), is_scale=is_of_an_analysis)
