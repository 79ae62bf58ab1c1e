"""How well a property can be read from the states of texts on which nothing was fitted."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steering_harness.analyses.kinds.probes import fitted_probe
from steering_harness.base.errors import InputError, about
from steering_harness.engine.engine import Engine
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.stats.intervals import Floats
from steering_harness.stats.separation import auroc, auroc_estimate
from steering_harness.summary.estimates import MetricEstimate
from steering_harness.summary.verdicts import DIRECTION_AUC
from steering_harness.tasks.conditions import Condition
from steering_harness.tasks.schema.steering import Recipe
from steering_harness.trials.interventions.recipe_vectors import examples_of
from steering_harness.trials.interventions.vector_inputs import ContrastTexts
from steering_harness.trials.planning import ArmPlan, Trial
from steering_harness.vectors.extraction import Examples, read_states


class Decoding:
    """Its texts are checked when it is made, before weights load. The base model reads them."""

    def __init__(self, plan: ArmPlan, engine: Engine) -> None:
        spec, held_out = plan.arm.spec, plan.prepared_task.held_out_contrast
        assert spec.steering is not None
        recipe = spec.steering.vector
        assert isinstance(recipe, Recipe)
        assert held_out is not None
        fitting, *others = dict.fromkeys(plan.prepared_task.arms[0].vector_inputs)
        if others or not isinstance(fitting, ContrastTexts):
            raise InputError(f"task {spec.task}: decodability needs one vector for all documents")
        self._engine, self._task, self._recipe = engine, spec.task, recipe
        sides = fitting.positive, fitting.negative, held_out.positive, held_out.negative
        layers = tuple(range(engine.source.block_count))
        is_chat = engine.source.codec.uses_chat(recipe.prompt_format or spec.prompt_format)
        thinking = recipe.thinking_in(spec.thinking)
        with about(f"task {spec.task}: decodability"):
            self._as_vector = [
                examples_of(side, layers, recipe.pooling, is_chat, engine, thinking) for side in sides
            ]
            self._views = {"probe_auc": self._as_vector}
            if all(side.replies for side in sides):
                prompts = [
                    examples_of(side.without_replies(), layers, "last", is_chat, engine, thinking)
                    for side in sides
                ]
                self._views = {"probe_auc_before_reply": prompts, "probe_auc_after_reply": self._as_vector}

    def figures(self, trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
        states = read_states(self._engine, (side for sides in self._views.values() for side in sides))
        for name, sides in self._views.items():
            for layer in range(self._engine.source.block_count):
                positive, negative, *held_out = (states[side][layer] for side in sides)
                probe = fitted_probe(
                    np.vstack([positive, negative]), np.repeat([1, 0], [len(positive), len(negative)])
                )
                scores = [probe.decision_function(each) for each in held_out]
                yield self._row(
                    name, "probe", Condition(None).axes() | {"read_layer": layer}, scores, sides[2:]
                )

        # A probe may find what the steering vector misses, so the vector is tried as a classifier too.
        vectors = {
            (trial.plan.arm.name, trial.condition.layers, trial.condition.method): steering.vectors
            for trial in reversed(trials)
            if trial.task == self._task
            and trial.plan.arm.control.like == "steered"
            and (steering := trial.requests[0].intervention)
        }
        for (arm, layers, method), by_layer in reversed(vectors.items()):
            scores = [
                sum(states[side][layer] @ by_layer[layer] for layer in layers) for side in self._as_vector[2:]
            ]
            axes = Condition(None, layers, method).axes()
            yield self._row(DIRECTION_AUC, arm, axes, scores, self._as_vector[2:])

    def _row(
        self, name: str, arm: str, axes: dict[str, Any], scores: Sequence[Floats], sides: Sequence[Examples]
    ) -> dict[str, Any]:
        # Replies to one prompt are not independent.
        sizes = [
            len(
                {
                    prompt[:start] if start else prompt
                    for prompt, start in zip(side.prompts, side.starts, strict=True)
                }
            )
            for side in sides
        ]
        estimate = auroc_estimate(auroc(*scores), *sizes)
        figure = MetricEstimate(MetricSpec(name, name), arm, axes, estimate, sum(map(len, scores)), 0)
        return {"task": self._task, **figure.row(), "entry": None}
