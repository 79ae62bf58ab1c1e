"""An arm's vectors, for one model: checked before weights load, then extracted and turned into steering."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Tokens
from steering_harness.errors import InputError, about
from steering_harness.hashing import seed_from
from steering_harness.run.materials import ArmMaterial
from steering_harness.run.vector_inputs import Contrast, Stored, TextSet, VectorInput
from steering_harness.steering.intervention import Intervention, Vector, vector_fault
from steering_harness.tasks.conditions import Condition, layers_of
from steering_harness.tasks.documents import Document
from steering_harness.tasks.schema import Recipe
from steering_harness.vectors.controls import norm_matched_gaussian
from steering_harness.vectors.extraction import METHODS, Activations, Examples

States = Mapping[Examples, Mapping[int, Activations]]


class ArmVectors:
    def __init__(
        self, material: ArmMaterial, conditions: Sequence[Condition], engine: Engine, seed: int
    ) -> None:
        self._material, self._engine, self._seed = material, engine, seed
        self._examples: dict[TextSet, Examples] = {}
        self._read_layer: int | None = None
        steered_layers = tuple(sorted({layer for condition in conditions for layer in condition.layers}))
        steering = material.arm.steering
        if steering and isinstance(steering.vector, Recipe):
            self._plan_extraction(steering.vector, steered_layers)
        for source in dict.fromkeys(material.vector_inputs):
            if isinstance(source, Stored) and (fault := vector_fault(source.vector, engine.source.width)):
                raise InputError(f"{source.name} {fault}")

    @property
    def examples(self) -> list[Examples]:
        """The texts whose states `interventions` needs."""
        return list(self._examples.values())

    def interventions(
        self, conditions: Sequence[Condition], documents: Sequence[Document], states: States
    ) -> Iterator[list[Intervention | None]]:
        """For each condition, each document's steering."""
        kind = self._material.arm.control.like

        @cache
        def real(source: VectorInput, method: str | None, layer: int) -> Vector:
            return (
                source.vector if isinstance(source, Stored) else self._extract(source, method, layer, states)
            )

        @cache
        def vector(source: VectorInput, method: str | None, layer: int, draw: object) -> Vector:
            if kind == "steered":
                return real(source, method, layer)
            return norm_matched_gaussian(
                real(source, method, layer), seed_from(self._seed, kind, draw, layer)
            )

        @cache
        def intervention(source: VectorInput, at: Condition, draw: object) -> Intervention:
            assert at.positions is not None
            assert at.operator is not None
            vectors = {layer: vector(source, at.method, layer, draw) for layer in at.layers}
            return Intervention(vectors, at.strength, at.positions, at.operator)

        for condition in conditions:
            if kind == "clean":
                yield [None] * len(documents)
            else:
                yield [
                    intervention(
                        source, condition, document.identity if kind == "noise" else condition.direction
                    )
                    for document, source in zip(documents, self._material.vector_inputs, strict=True)
                ]

    def _plan_extraction(self, recipe: Recipe, layers: tuple[int, ...]) -> None:
        arm, source = self._material.arm, self._engine.source
        if recipe.layer is not None:
            place = arm.definition.place("steering", "vector", "layer")
            layers = layers_of(recipe.layer, source.block_count, place)
            if len(layers) > 1:
                raise InputError(f"{place}: a recipe's layer is the one block that it is read from")
            (self._read_layer,) = layers
        if recipe.adapter and not source.adapter_configs:
            raise InputError("steering.vector: adapter: true needs --adapter")
        is_chat = (recipe.prompt_format or arm.spec.prompt_format) == "chat"

        def tokens(text: str) -> Tokens:
            return source.codec.prompt(
                source.codec.chat([{"role": "user", "content": text}]) if is_chat else text, is_chat
            )

        contrasts = [each for each in self._material.vector_inputs if isinstance(each, Contrast)]
        for side in dict.fromkeys(side for each in contrasts for side in (each.positive, each.negative)):
            with about("steering.vector"):
                examples = Examples(tuple(map(tokens, side.texts)), layers, recipe.pooling, recipe.adapter)
                for request in examples.requests():
                    self._engine.check(request)
            self._examples[side] = examples

    def _extract(self, contrast: Contrast, method: str | None, layer: int, states: States) -> Vector:
        read_at = layer if self._read_layer is None else self._read_layer
        positive, negative = (
            states[self._examples[s]][read_at] for s in (contrast.positive, contrast.negative)
        )
        vector = METHODS[str(method)](positive, negative)
        if fault := vector_fault(vector, None) or (not vector.any() and "is zero, so it would steer nothing"):
            raise InputError(f"the vector from {contrast.positive.texts[0]!r:.80} at layer {read_at} {fault}")
        return vector
