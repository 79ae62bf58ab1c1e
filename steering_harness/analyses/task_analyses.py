"""Runs a task's analyses while the model is at hand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from steering_harness.analyses import geometry
from steering_harness.analyses.context import AnalysisContext, ConditionTrials, cosines
from steering_harness.analyses.kinds import probes as states
from steering_harness.analyses.kinds.head_ablation import head_ablation
from steering_harness.engine.engine import Engine
from steering_harness.results.samples import Sample
from steering_harness.tasks.conditions import Condition
from steering_harness.tasks.schema.analyses import (
    METHOD_COSINE,
    Geometry,
    HeadAblation,
    MethodCosine,
    Norms,
    Probes,
)
from steering_harness.trials.planning import Trial

_GEOMETRY = {
    each.__name__: each for each in (geometry.rotation, geometry.affine_fit, geometry.direction_injection)
}


def analysed(
    trials: Sequence[Trial], samples: Sequence[Sample], fitting: Sequence[Trial], engine: Engine, seed: int
) -> Iterator[Sample]:
    """One task's `samples`, which are those of its `trials`, and then those that its analyses add."""
    analyses = trials[0].plan.prepared_task.task.spec.analyses
    if any(isinstance(analysis, MethodCosine) for analysis in analyses):
        _add_method_cosines(trials, samples)
    if trials[0].plan.arm.spec.output_type != "hidden_states":
        yield from samples
    scored, others = _main_arm_by_condition(trials), _main_arm_by_condition(fitting)
    for condition, own in scored.items():
        context = AnalysisContext(
            ConditionTrials(engine, own), ConditionTrials(engine, others.get(condition, [])), seed
        )
        for analysis in analyses:
            if isinstance(analysis, Geometry):
                yield from _GEOMETRY[analysis.analysis](context)
            elif isinstance(analysis, HeadAblation):
                yield from head_ablation(context, analysis)
            elif isinstance(analysis, Norms):
                yield from states.norms(context.scored)
            elif isinstance(analysis, Probes):
                yield from states.probes(context)


def _main_arm_by_condition(trials: Sequence[Trial]) -> dict[Condition, list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        if trial.plan.arm.name == trial.plan.prepared_task.task.arms[0].name:
            groups[trial.condition].append(trial)
    return groups


def _add_method_cosines(trials: Sequence[Trial], samples: Sequence[Sample]) -> None:
    """With several layers, their vectors count as one."""
    vectors = {
        (trial.condition, trial.prompt): np.concatenate(list(steering.vectors.values()), dtype=np.float64)
        for trial in trials
        if trial.plan.arm.name == "steered" and (steering := trial.requests[0].intervention)
    }
    for trial, sample in zip(trials, samples, strict=True):
        if (vector := vectors.get((trial.condition, trial.prompt))) is not None:
            reference = vectors[replace(trial.condition, method="mean_diff"), trial.prompt]
            sample.scores[METHOD_COSINE] = float(cosines(vector, reference))
