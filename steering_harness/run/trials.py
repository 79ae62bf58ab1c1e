"""Running the trials of all tasks together, so that they share whatever they can."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Achieved, Request, Weights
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
    achieved: Achieved


def expand_trials(plans: Sequence[ArmPlan], engine: Engine) -> list[Trial]:
    states = read_states(engine, (side for plan in plans for side in plan.vectors.examples))
    trials: list[Trial] = []
    for plan in plans:
        with about(f"task {plan.material.task.name}"):
            trials += plan.trials(states)
    return trials


def run_trials(
    trials: Sequence[Trial], engine: Engine, label: str | None = "Running trials"
) -> list[Outcome]:
    requests: dict[Weights, list[Request[Any]]] = defaultdict(list)
    for trial in trials:
        requests[trial.weights] += trial.requests
    answers = {}
    for weights, own in requests.items():
        which = f" at adapter scale {weights.adapter_scale:g}" if len(requests) > 1 else ""
        answers[weights] = iter(engine.observe(own, weights, label and label + which))
    outcomes = []
    for trial in trials:
        own_answers = [next(answers[trial.weights]) for _ in trial.requests]
        achieved = Achieved.total(achieved for _, achieved in own_answers)
        outcomes.append(
            Outcome(trial, trial_key(trial, engine), [answer for answer, _ in own_answers], achieved)
        )
    return outcomes


def trial_key(trial: Trial, engine: Engine) -> str:
    return digest([engine.key(request, trial.weights) for request in trial.requests])[:20]
