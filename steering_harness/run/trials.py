"""Running the trials of all tasks together, so that they share whatever they can."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Request
from steering_harness.errors import about
from steering_harness.hashing import digest
from steering_harness.run.plan import ArmPlan, Trial
from steering_harness.vectors.extraction import read_states


@dataclass(frozen=True, slots=True)
class Outcome:
    trial: Trial
    key: str
    """The same for trials that ask the model exactly the same."""
    answers: list[Any]


def expand_trials(plans: Sequence[ArmPlan], engine: Engine) -> list[Trial]:
    states = read_states(engine, (side for plan in plans for side in plan.vectors.examples))
    trials: list[Trial] = []
    for plan in plans:
        with about(f"task {plan.material.task.name}"):
            trials += plan.trials(states)
    return trials


def run_trials(trials: Sequence[Trial], engine: Engine) -> list[Outcome]:
    requests: dict[float, list[Request[Any]]] = defaultdict(list)
    for trial in trials:
        requests[trial.adapter_scale] += trial.requests
    answers = {}
    for scale, same_weights in requests.items():
        label = "Running trials" if len(requests) == 1 else f"Running trials at adapter scale {scale:g}"
        answers[scale] = iter(engine.run(same_weights, scale, label))
    return [
        Outcome(
            trial,
            digest([engine.key(request, trial.adapter_scale) for request in trial.requests])[:20],
            [next(answers[trial.adapter_scale]) for _ in trial.requests],
        )
        for trial in trials
    ]
