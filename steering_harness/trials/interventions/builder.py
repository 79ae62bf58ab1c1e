"""A steering block, for one model: its vectors, scaled, at strengths that are calibrated if it says so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from steering_harness.base.errors import InputError, about
from steering_harness.base.progress import notify
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Capture, ModelVariant, Tokens
from steering_harness.plugins.fingerprint import watch_for_change
from steering_harness.plugins.registry import Plugin
from steering_harness.steering.intervention import Intervention, NamedTensors, Vector, vector_fault
from steering_harness.steering.operators import Operator
from steering_harness.tasks.conditions import Condition
from steering_harness.tasks.schema.steering import Recipe, Steering, Targets
from steering_harness.trials.interventions.recipe_vectors import RecipeVectors, States
from steering_harness.trials.interventions.vector_inputs import ContrastTexts, StoredVector, VectorInput
from steering_harness.trials.preparing import PreparedArm
from steering_harness.vectors.calibration import CalibrationTarget, Calibrator, measured_positions
from steering_harness.vectors.fitting import Fit
from steering_harness.vectors.saved import vector_at

_Setting = tuple[VectorInput, Condition]


class InterventionBuilder:
    """Shared by all arms and tasks that steer alike. Making it needs no weights."""

    def __init__(
        self, prepared: PreparedArm, conditions: Sequence[Condition], engine: Engine, seed: int
    ) -> None:
        arm, self._model = prepared.arm, engine.info
        assert arm.steering is not None
        self._spec, self._inputs = arm.steering, list(dict.fromkeys(prepared.vector_inputs))
        self._fits: dict[tuple[VectorInput, str | None, int, float | None], Fit] = {}
        self._accounted_for = {name for each in self._spec.operators.values() for name in each.value.tensors}
        """The named tensors that an operator takes, or that a note has mentioned."""
        self._made: dict[_Setting, Intervention | None] = {}
        layers = sorted({layer for condition in conditions for layer in condition.layers})

        for head in (condition.site for condition in conditions if isinstance(condition.site, int)):
            if head >= self._model.head_count:
                raise InputError(f"head {head} does not exist: a block has {self._model.head_count}")
        for caution in _cautions(self._spec):
            notify(f"Note: {arm.spec.task} {caution}")
        self.recipe: RecipeVectors | None = None
        if isinstance(recipe := self._spec.vector, Recipe):
            scales = {condition.adapter_scale or 0.0 for condition in conditions}
            contrasts = [each for each in self._inputs if isinstance(each, ContrastTexts)]
            with about(f"{arm.definition.place('steering', 'vector')}: steering.vector"):
                self.recipe = RecipeVectors(
                    recipe, contrasts, layers, arm.spec.prompt_format, engine, seed, scales, arm.spec.thinking
                )
        for stored in self._inputs:
            for layer in layers if isinstance(stored, StoredVector) else ():
                self._fit(stored, None, layer, {}, None)

        with about("steering.calibration"):
            texts = prepared.calibration.texts if prepared.calibration else ()
            prompts = self._calibration_prompts(texts, conditions)
            for prompt in prompts:
                engine.check(Capture(prompt, tuple(layers)))
        self._calibrator = Calibrator(engine, prompts, layers)

    def _calibration_prompts(self, texts: Sequence[str], conditions: Sequence[Condition]) -> list[Tokens]:
        is_chat = self._spec.calibration.prompt_format == "chat"
        prompts = [self._model.codec.question(text, is_chat) for text in texts]
        lengths = dict.fromkeys(map(len, prompts))
        spans = {c.positions for c in conditions if c.positions and isinstance(self._spec.strength, Targets)}
        for span in spans:
            for fault in filter(None, (span.fault(n, n) for n in lengths)):
                raise InputError(fault)
            if not any(measured_positions(span, n).mask(n, n).any() for n in lengths):
                raise InputError(f"positions {span} steer no token of these texts: give longer ones")
        if self._spec.scale == "residual" and list(lengths) == [1]:
            raise InputError("each text is one token, whose norm is not typical: give longer ones")
        return prompts

    def interventions(
        self, conditions: Sequence[Condition], states: States
    ) -> list[dict[VectorInput, Intervention] | None]:
        """For each condition, the steering with each vector, or None if it cannot be calibrated."""
        conditions = [replace(condition, direction=None) for condition in conditions]
        new = [
            (each, at)
            for at in dict.fromkeys(conditions)
            for each in self._inputs
            if (each, at) not in self._made
        ]
        with self._operators_unchanged():
            made = {setting: self._uncalibrated(*setting, states) for setting in new}
        self._made |= self._calibrated(made) if isinstance(self._spec.strength, Targets) else made
        found = [{each: own for each in self._inputs if (own := self._made[each, at])} for at in conditions]
        if found and not any(len(each) == len(self._inputs) for each in found):
            raise InputError(f"no {self._spec.strengths[0]} that steering.strength lists is within reach")
        return [each if len(each) == len(self._inputs) else None for each in found]

    @contextmanager
    def _operators_unchanged(self) -> Iterator[None]:
        """What a method leaves in an operator is in no cache key, and holds only for its last fit."""
        methods = self._spec.vector.methods.values() if isinstance(self._spec.vector, Recipe) else ()
        watched = [] if all(each.is_shipped for each in methods) else self._spec.operators.values()
        tests = {each: watch_for_change(each.given) for each in watched if not each.is_shipped}
        yield
        for operator in (each for each, has_changed in tests.items() if has_changed()):
            raise InputError(
                f"fitting the vector changed what {operator} reads. Have the method return such values "
                "as named tensors, which the operator lists in `tensors`"
            )

    def _calibrated(self, made: dict[_Setting, Intervention]) -> dict[_Setting, Intervention | None]:
        goals: dict[ModelVariant, dict[_Setting, CalibrationTarget]] = defaultdict(dict)
        for (each, at), steering in made.items():
            goals[at.variant][each, at] = CalibrationTarget(steering, str(at.scale), at.strength)
        calibrated: dict[_Setting, Intervention | None] = {}
        for variant, own in goals.items():
            for setting, strength in zip(
                own, self._calibrator.strengths(list(own.values()), variant), strict=True
            ):
                calibrated[setting] = None if strength is None else replace(made[setting], strength=strength)
        for at in dict.fromkeys(at for (_, at), steering in calibrated.items() if steering is None):
            layer = at.axes()["layer"]
            notify(f"Left out: {at.operator} at layer {layer} cannot reach {at.scale} {at.strength:g}")
        return calibrated

    def _uncalibrated(self, source: VectorInput, at: Condition, states: States) -> Intervention:
        assert at.positions is not None
        assert at.operator is not None
        assert at.site is not None
        scale = self.recipe.reading_scale(at.adapter_scale) if self.recipe else None
        fits = {layer: self._fit(source, at.method, layer, states, scale) for layer in at.layers}
        vectors = {layer: fit.vector for layer, fit in fits.items()}
        operator = self._spec.operators[at.operator]
        if self._spec.scale != "raw" or operator.value.sets_projection:
            norms = (
                self._calibrator.typical_norms
                if self._spec.scale == "residual"
                else dict.fromkeys(vectors, 1.0)
            )
            vectors = {layer: v * (norms[layer] / float(np.linalg.norm(v))) for layer, v in vectors.items()}
        tensors = {
            layer: taken for layer, fit in fits.items() if (taken := _taken_by(operator, fit, at.method))
        }
        return Intervention(
            vectors, at.strength, at.positions, operator, at.norm_scale or 1.0, at.site, tensors
        )

    def _fit(
        self, source: VectorInput, method: str | None, layer: int, states: States, scale: float | None
    ) -> Fit:
        if (key := (source, method, layer, scale)) not in self._fits:
            if isinstance(source, StoredVector):
                self._fits[key] = Fit(self._stored_vector(source, layer), {})
            else:
                assert self.recipe is not None
                self._fits[key] = fit = self.recipe.fit(source, str(method), layer, states, scale)
                if unused := sorted(set(fit.tensors) - self._accounted_for):
                    notify(f"Note: the method {method} also gives the tensors {unused}, which are left out")
                    self._accounted_for.update(unused)
        return self._fits[key]

    def _stored_vector(self, stored: StoredVector, layer: int) -> Vector:
        try:
            vector = vector_at(stored.saved, layer, self._model.block_count)
        except InputError as error:
            raise InputError(f"{stored.name} {error}") from error
        if fault := vector_fault(vector, self._model.width):
            raise InputError(f"{stored.name} {fault}")
        is_additive = all(plugin.value.is_additive for plugin in self._spec.operators.values())
        is_only_added = self._spec.strengths[0] == "raw" and is_additive
        if not np.linalg.norm(vector) > 1e-15 and not is_only_added:
            raise InputError(f"{stored.name} is zero at layer {layer}, so it has no direction")
        return vector


def _taken_by(operator: Plugin[Operator], fit: Fit, method: str | None) -> NamedTensors:
    if missing := [name for name in operator.value.tensors if name not in fit.tensors]:
        raise InputError(f"{operator} takes the tensors {missing}, which the method {method} does not give")
    return {name: fit.tensors[name] for name in operator.value.tensors}


def _cautions(spec: Steering) -> list[str]:
    cautions: list[str | None] = []
    for plugin in spec.operators.values():
        with plugin.blamed():
            cautions += map(plugin.value.caution, spec.strength if isinstance(spec.strength, list) else ())
    return list(dict.fromkeys(filter(None, cautions)))
