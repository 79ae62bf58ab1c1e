"""A recipe's vectors, for one model: their texts are checked before weights load, and read afterwards."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steering_harness.base.errors import InputError
from steering_harness.base.hashing import seed_from
from steering_harness.base.progress import notify
from steering_harness.engine.engine import Engine
from steering_harness.plugins.registry import name_of
from steering_harness.steering.intervention import Vector, vector_fault
from steering_harness.tasks.conditions import layers_of
from steering_harness.tasks.schema.steering import Pooling, Recipe
from steering_harness.trials.interventions.example_writer import ExampleRequest
from steering_harness.trials.interventions.vector_inputs import ContrastTexts, TextSet
from steering_harness.vectors.extraction import Examples
from steering_harness.vectors.fitting import Fit, fit
from steering_harness.vectors.methods import Activations

States = Mapping[Examples, Mapping[int, Activations]]


class RecipeVectors:
    def __init__(
        self,
        recipe: Recipe,
        contrasts: Iterable[ContrastTexts],
        steered_layers: Iterable[int],
        prompt_format: str,
        engine: Engine,
        seed: int,
        adapter_scales: Iterable[float] = (),
        thinking: bool | None = None,
    ) -> None:
        source, self._seed, self._methods = engine.info, seed, recipe.methods
        self._read_at = {layer: _read_layer(recipe, layer, source.block_count) for layer in steered_layers}
        if recipe.adapter is True and not source.has_adapter:
            raise InputError("adapter: true needs --adapter")
        is_chat = source.codec.uses_chat(recipe.prompt_format or prompt_format)
        layers = tuple(sorted(set(self._read_at.values())))
        self._own_scale = float(recipe.adapter is True)
        self._matched_scales = set(adapter_scales) - {0} if recipe.adapter == "matched" else set()
        self._examples: dict[tuple[TextSet, float], Examples] = {}
        contrasts = list(contrasts)
        names = [name for name, method in self._methods.items() if method.value.needs_many_texts]
        if names and any(len(each.positive.texts) < 5 for each in contrasts):
            notify(f"Note: with under five positive texts, {', '.join(names)} may not find the concept")
        self._examples_of = partial(
            examples_of,
            layers=layers,
            pooling=recipe.pooling,
            is_chat=is_chat,
            engine=engine,
            thinking=recipe.thinking_in(thinking),
        )
        sides = dict.fromkeys(side for each in contrasts for side in (each.positive, each.negative))
        self._unwritten = {side: side.writing for side in sides if side.writing}
        for side in sides:
            # Until it is written, a reply has a stand-in, so that the texts can be checked and counted.
            stand_ins = (
                (f"{side.writing.instruction} ...",) * len(side.texts) if side.writing else side.replies
            )
            self._read_as(side, TextSet(side.texts, stand_ins))

    @property
    def example_requests(self) -> list[ExampleRequest]:
        """The replies that must be written before states are read."""
        return [
            ExampleRequest(text, writing) for side, writing in self._unwritten.items() for text in side.texts
        ]

    def take_replies(self, replies: Mapping[ExampleRequest, str]) -> None:
        """A text whose reply is empty is left out."""
        for side, writing in self._unwritten.items():
            pairs = [
                (text, reply)
                for text in side.texts
                if (reply := replies[ExampleRequest(text, writing)]).strip()
            ]
            if not pairs:
                raise InputError(
                    f"every reply written under {writing.instruction!r:.80} is empty, or ends inside its "
                    "thinking. Try another instruction, or another model with --writer_model"
                )
            texts, written = zip(*pairs, strict=True)
            self._read_as(side, TextSet(texts, written))
        self._unwritten = {}

    def _read_as(self, side: TextSet, texts: TextSet) -> None:
        examples = self._examples_of(texts)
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

    def vector(self, contrast: ContrastTexts, method: Any, layer: int, states: States) -> Vector:
        return self.fit(contrast, name_of(method), layer, states).vector

    def fit(
        self, contrast: ContrastTexts, method: str, layer: int, states: States, scale: float | None = None
    ) -> Fit:
        """Read at another `scale`, its vector is made as long as the usual one."""
        read_at = self._read_at[layer]
        subject = f"the {method} vector from {contrast.positive.texts[0]!r:.80} at layer {read_at}"
        if writing := contrast.positive.writing:
            subject += f", under {writing.instruction!r:.80},"
        positive, negative = (
            self.activations(s, layer, states, scale) for s in (contrast.positive, contrast.negative)
        )
        seed = seed_from(self._seed, contrast.positive.texts, layer)
        try:
            fitted = fit(self._methods[method], positive, negative, read_at, seed)
        except InputError:
            raise
        except (ValueError, IndexError) as error:
            raise InputError(f"{subject} cannot be fitted, and may need more texts: {error}") from error
        vector = fitted.vector
        if fault := vector_fault(vector, None) or (not vector.any() and "is zero, so it would steer nothing"):
            raise InputError(f"{subject} {fault}")
        if scale is None:
            return fitted
        usual = self.fit(contrast, method, layer, states).vector
        return replace(fitted, vector=vector * float(np.linalg.norm(usual) / np.linalg.norm(vector)))


def examples_of(
    side: TextSet,
    layers: tuple[int, ...],
    pooling: Pooling,
    is_chat: bool,
    engine: Engine,
    thinking: bool | None = None,
) -> Examples:
    """A reply stands where the model's own answer would, and a mean is then over the reply alone."""
    codec = engine.info.codec
    shown = [codec.as_asked(text, is_chat, thinking, at_answer=bool(side.replies)) for text in side.texts]
    prompts, starts = (
        [codec.prompt(text, is_chat) for text in shown],
        [int(pooling == "mean_after_first")] * len(shown),
    )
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
    if any(start >= len(prompt) for start, prompt in zip(starts, prompts, strict=True)):
        raise InputError("a text has only one token, which mean_after_first leaves out")
    examples = Examples(tuple(prompts), layers, "last" if pooling == "last" else "mean", tuple(starts))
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
