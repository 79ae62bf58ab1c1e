"""An arm's steering, for one model: each document's vector, or the random one that stands in for it."""

from collections.abc import Iterator, Sequence
from functools import cache

from steering_harness.engine.engine import Engine
from steering_harness.errors import InputError, about
from steering_harness.hashing import seed_from
from steering_harness.run.materials import ArmMaterial
from steering_harness.run.recipe_vectors import RecipeVectors, States
from steering_harness.run.vector_inputs import Contrast, Stored, VectorInput
from steering_harness.steering.intervention import Intervention, Vector, vector_fault
from steering_harness.tasks.conditions import Condition
from steering_harness.tasks.documents import Document
from steering_harness.tasks.schema import Recipe
from steering_harness.vectors.controls import norm_matched_gaussian, norm_matched_on_manifold
from steering_harness.vectors.extraction import Examples

MIN_TEXTS_FOR_COVARIANCE = 10


class ArmVectors:
    def __init__(
        self, material: ArmMaterial, conditions: Sequence[Condition], engine: Engine, seed: int
    ) -> None:
        self._material, self._seed = material, seed
        self._recipe: RecipeVectors | None = None
        arm, sources = material.arm, list(dict.fromkeys(material.vector_inputs))
        if arm.steering and isinstance(recipe := arm.steering.vector, Recipe):
            contrasts = [source for source in sources if isinstance(source, Contrast)]
            layers = {layer for condition in conditions for layer in condition.layers}
            with about(f"{arm.definition.place('steering', 'vector')}: steering.vector"):
                self._recipe = RecipeVectors(recipe, contrasts, layers, arm.spec.prompt_format, engine, seed)
        for source in sources:
            if isinstance(source, Stored) and (fault := vector_fault(source.vector, engine.source.width)):
                raise InputError(f"{source.name} {fault}")
            if arm.control.like == "manifold_noise" and (
                isinstance(source, Stored) or len(set(source.negative.texts)) < MIN_TEXTS_FOR_COVARIANCE
            ):
                raise InputError(
                    f"manifold_noise takes its covariance from a recipe's negative texts, "
                    f"and needs at least {MIN_TEXTS_FOR_COVARIANCE}"
                )

    @property
    def examples(self) -> list[Examples]:
        """The texts whose states `interventions` needs."""
        return self._recipe.examples if self._recipe else []

    def interventions(
        self, conditions: Sequence[Condition], documents: Sequence[Document], states: States
    ) -> Iterator[list[Intervention | None]]:
        """For each condition, each document's steering."""
        kind, recipe = self._material.arm.control.like, self._recipe

        @cache
        def real(source: VectorInput, method: str | None, layer: int) -> Vector:
            if isinstance(source, Stored):
                return source.vector
            assert recipe is not None
            return recipe.vector(source, str(method), layer, states)

        @cache
        def vector(source: VectorInput, method: str | None, layer: int, draw: object) -> Vector:
            own = real(source, method, layer)
            if kind == "steered":
                return own
            seed = seed_from(self._seed, kind, draw, layer)
            if kind == "manifold_noise" and recipe and isinstance(source, Contrast):
                return norm_matched_on_manifold(own, recipe.activations(source.negative, layer, states), seed)
            return norm_matched_gaussian(own, seed)

        @cache
        def intervention(source: VectorInput, at: Condition, draw: object) -> Intervention:
            assert at.positions is not None
            assert at.operator is not None
            vectors = {layer: vector(source, at.method, layer, draw) for layer in at.layers}
            return Intervention(vectors, at.strength, at.positions, at.operator)

        is_fresh = kind in ("noise", "manifold_noise")
        for condition in conditions:
            if kind == "clean":
                yield [None] * len(documents)
            else:
                yield [
                    intervention(source, condition, document.identity if is_fresh else condition.direction)
                    for document, source in zip(documents, self._material.vector_inputs, strict=True)
                ]
