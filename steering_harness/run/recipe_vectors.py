"""A recipe's vectors, for one model: their texts are checked before weights load, and read afterwards."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from steering_harness.engine.engine import Engine
from steering_harness.errors import InputError
from steering_harness.hashing import seed_from
from steering_harness.progress import notify
from steering_harness.run.vector_inputs import Contrast, TextSet
from steering_harness.steering.intervention import Vector, vector_fault
from steering_harness.tasks.conditions import layers_of
from steering_harness.tasks.schema.steering import Recipe
from steering_harness.vectors.extraction import Examples
from steering_harness.vectors.methods import NEEDS_MANY_TEXTS, Activations, extract

States = Mapping[Examples, Mapping[int, Activations]]


class RecipeVectors:
    def __init__(
        self,
        recipe: Recipe,
        contrasts: Iterable[Contrast],
        steered_layers: Iterable[int],
        prompt_format: str,
        engine: Engine,
        seed: int,
        adapter_scales: Iterable[float] = (),
    ) -> None:
        source, self._seed = engine.source, seed
        self._read_at = {layer: _read_layer(recipe, layer, source.block_count) for layer in steered_layers}
        if recipe.adapter is True and not source.adapter_configs:
            raise InputError("adapter: true needs --adapter")
        is_chat = source.codec.uses_chat(recipe.prompt_format or prompt_format)
        layers = tuple(sorted(set(self._read_at.values())))
        self._own_scale = float(recipe.adapter is True)
        self._matched_scales = set(adapter_scales) - {0} if recipe.adapter == "matched" else set()
        self._examples: dict[tuple[TextSet, float], Examples] = {}
        contrasts = list(contrasts)
        unlabelled = [method for method in recipe.method if method in NEEDS_MANY_TEXTS]
        if unlabelled and any(len(each.positive.texts) < 5 for each in contrasts):
            notify(f"Note: with under five positive texts, {', '.join(unlabelled)} may not find the concept")
        for side in dict.fromkeys(side for each in contrasts for side in (each.positive, each.negative)):
            examples = examples_of(side, layers, recipe.pooling, is_chat, engine)
            for scale in self._own_scale, *self._matched_scales:
                self._examples[side, scale] = replace(examples, adapter_scale=scale)

    @property
    def examples(self) -> list[Examples]:
        """The texts whose states are needed."""
        return list(self._examples.values())

    def activations(
        self, side: TextSet, layer: int, states: States, scale: float | None = None
    ) -> Activations:
        return states[self._examples[side, self._own_scale if scale is None else scale]][self._read_at[layer]]

    def reading_scale(self, adapter_scale: float | None) -> float | None:
        """Where the vector for a run at this scale is read, if not on the recipe's usual weights."""
        return adapter_scale if adapter_scale in self._matched_scales else None

    def vector(
        self, contrast: Contrast, method: str, layer: int, states: States, scale: float | None = None
    ) -> Vector:
        """Read at another `scale`, it is made as long as the usual one."""
        about = f"the {method} vector from {contrast.positive.texts[0]!r:.80} at layer {self._read_at[layer]}"
        positive, negative = (
            self.activations(s, layer, states, scale) for s in (contrast.positive, contrast.negative)
        )
        try:
            vector = extract(
                method, positive, negative, seed_from(self._seed, contrast.positive.texts, layer)
            )
        except (ValueError, IndexError) as error:
            raise InputError(f"{about} cannot be fitted, and may need more texts: {error}") from error
        if fault := vector_fault(vector, None) or (not vector.any() and "is zero, so it would steer nothing"):
            raise InputError(f"{about} {fault}")
        if scale is not None:
            vector = vector * float(
                np.linalg.norm(self.vector(contrast, method, layer, states)) / np.linalg.norm(vector)
            )
        return vector


def examples_of(
    side: TextSet, layers: tuple[int, ...], pooling: Literal["last", "mean"], is_chat: bool, engine: Engine
) -> Examples:
    """A reply follows its text as the model's own would, and a mean is then over the reply alone."""
    codec = engine.source.codec
    shown = [codec.as_asked(text, is_chat) for text in side.texts]
    prompts, starts = [codec.prompt(text, is_chat) for text in shown], [0] * len(shown)
    if side.replies:
        starts = list(map(len, prompts))
        replies = (
            side.replies
            if is_chat
            else [reply if reply[0].isspace() else f" {reply}" for reply in side.replies]
        )
        prompts = [
            prompt + codec.continuation(text, reply)
            for prompt, text, reply in zip(prompts, shown, replies, strict=True)
        ]
    examples = Examples(tuple(prompts), layers, pooling, tuple(starts))
    for request in examples.requests():
        engine.check(request)
    return examples


def _read_layer(recipe: Recipe, steered: int, block_count: int) -> int:
    layer, *others = (steered,) if recipe.layer is None else layers_of(recipe.layer, block_count, "layer")
    if others:
        raise InputError("layer: a recipe's layer is the one block that it is read from")
    if not 0 <= layer + recipe.layer_offset < block_count:
        raise InputError(f"layer_offset: block {layer + recipe.layer_offset} does not exist")
    return layer + recipe.layer_offset
