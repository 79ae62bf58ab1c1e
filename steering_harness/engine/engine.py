"""The engine's front: checks requests, answers what it can from the cache, and computes the rest once."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, Self, TypeVar

from steering_harness.cache import Cache
from steering_harness.engine.adapters import scales_linearly
from steering_harness.engine.requests import (
    ACHIEVED_LAYOUT,
    AS_LOADED,
    Achieved,
    Capture,
    Generate,
    Geometry,
    Request,
    Score,
    Weights,
)
from steering_harness.engine.source import ModelSource
from steering_harness.errors import InputError
from steering_harness.hashing import digest
from steering_harness.progress import notify, progress_bar
from steering_harness.steering.intervention import vector_fault
from steering_harness.steering.operators import OPERATORS

if TYPE_CHECKING:
    from steering_harness.engine.drafts import Drafts
    from steering_harness.engine.executor import Executor

Answer = TypeVar("Answer")

ANSWER_VERSION = 3
"""Raise this with any change that alters an answer or its raw form, so that cached ones are not reused."""


class Engine:
    """Weights load on the first request that the cache cannot answer."""

    def __init__(
        self,
        source: ModelSource,
        cache: Cache | None = None,
        batch_size: int | None = None,
        sharing: bool = True,
    ) -> None:
        self.source = source
        self.computed = 0
        self.seconds_per_watched_reply: float | None = None
        self.why_not_sharing: str | None = None
        self._batch_size, self._sharing = batch_size, sharing
        self._resources = ExitStack()
        self._cache = self._resources.enter_context(cache or Cache())
        self._base_identity = digest(
            ANSWER_VERSION,
            [version(package) for package in ("torch", "transformers", "peft")],
            source.revision,
            source.dtype,
            source.device.type,
            source.args.attn_implementation,
            source.args.blocks,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        # Frees the weights, since a judge's may be loaded next.
        vars(self).pop("_executor", None)

    def run(
        self, requests: Sequence[Request[Answer]], weights: Weights = AS_LOADED, label: str | None = "Running"
    ) -> list[Answer]:
        """With no `label`, the caller shows the progress."""
        return [answer for answer, _, _ in self.observe(requests, weights, label)]

    def observe(
        self, requests: Sequence[Request[Answer]], weights: Weights, label: str | None
    ) -> list[tuple[Answer, Achieved, Geometry | None]]:
        """Each answer, with what steering did to the states on the way to it, and any that were watched."""
        self.check_adapter_scale(weights.adapter_scale)
        keys = [self.key(request, weights) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        raw = self._cache.get(distinct)
        missing: dict[Request[Any], str] = {
            request: key for key, request in distinct.items() if key not in raw
        }
        for request in missing:
            self.check(request)
        if raw and label:
            notify(f"{label}: {len(raw)} of {len(distinct)} found in the cache")
        if missing:
            executor, started = self._executor, time.perf_counter()
            with (
                progress_bar(label, len(missing)) as advance,
                closing(executor.run(list(missing), weights, advance)) as finished,
            ):
                for answers in finished:
                    entries = {missing[request]: answer for request, answer in answers.items()}
                    self._cache.put(entries)
                    raw |= entries
                    self.computed += len(entries)
            watched = sum(isinstance(r, Generate) and r.watch is not None for r in missing)
            # A few clean replies may be timed with them, but not another task.
            if watched >= 0.9 * len(missing):
                self.seconds_per_watched_reply = (time.perf_counter() - started) / watched
        end = -ACHIEVED_LAYOUT.size
        return [
            (
                request.read(raw[key][:end]),
                Achieved(*ACHIEVED_LAYOUT.unpack(raw[key][end:])),
                request.geometry(raw[key]),
            )
            for key, request in zip(keys, requests, strict=True)
        ]

    def drafts(
        self, groups: Sequence[Sequence[Generate]], weights: Weights, most_finished: int
    ) -> Generator[Drafts, None, None]:
        """Begin replies, a few whole groups at a time. A group may finish `most_finished` of its own.

        Each group has one prompt, and starts with a watched request.
        """
        for group in groups:
            for request in group:
                self.check(request)
        return self._executor.drafts(groups, weights, most_finished)

    def key(self, request: Request[Any], weights: Weights = AS_LOADED) -> str:
        """Two requests with one key are the same trial."""
        source, adapter_scale = self.source, weights.adapter_scale
        is_adapted = source.adapter_configs and adapter_scale != 0
        return digest(
            self._base_identity,
            (source.adapter and source.adapter.digest, float(adapter_scale)) if is_adapted else None,
            sorted(weights.ablated_heads),
            source.codec.digest if isinstance(request, Generate) else None,
            type(request).__name__,
            request.prompt,
            request.settings(),
            request.intervention and request.intervention.digest,
        )

    def check(self, request: Request[Any]) -> None:
        """Refuse a request that the model cannot answer as it was asked."""
        source = self.source
        if not request.prompt or (isinstance(request, Score) and not request.continuation):
            raise InputError("there is no text to read or score")
        if isinstance(request, Generate):
            if request.max_new_tokens < 1:
                raise InputError("the number of tokens to generate must be at least 1")
            if request.sampling and not request.sampling.temperature > 0:
                raise InputError("sampling needs a temperature above 0")
        if source.context is not None and request.length > source.context:
            new = request.length + 1 - len(request.prompt)
            more = f" plus {new} to generate or score" if new > 1 else ""
            raise InputError(
                f"a prompt of {len(request.prompt)} tokens{more} is longer than the model's context "
                f"of {source.context}"
            )
        tokens = request.prompt + request.continuation if isinstance(request, Score) else request.prompt
        if max(tokens) >= source.vocabulary_size:
            raise InputError("the tokenizer gives tokens that the model's vocabulary lacks")
        if isinstance(request, Capture):
            self._check_layers(request.layers)
        if (steering := request.intervention) is not None:
            self._check_layers(steering.vectors)
            if fault := OPERATORS[steering.operator].fault(steering.strength):
                raise InputError(fault)
            for layer, vector in steering.vectors.items():
                if fault := vector_fault(vector, source.width):
                    raise InputError(f"the vector for layer {layer} {fault}")
            if fault := steering.positions.fault(len(request.prompt), request.length):
                raise InputError(fault)

    def _check_layers(self, layers: Iterable[int]) -> None:
        count = self.source.block_count
        for layer in layers:
            if not 0 <= layer < count:
                raise InputError(f"layer {layer} does not exist: the model has {count} blocks")

    def check_adapter_scale(self, scale: float) -> None:
        if scale not in (0, 1) and not all(map(scales_linearly, self.source.adapter_configs)):
            raise InputError("only a plain LoRA adapter can take an adapter scale other than 0 or 1")

    @cached_property
    def _executor(self) -> Executor:
        # A fully cached run never pays for importing the modelling code.
        from steering_harness.engine.executor import Executor

        notify(f"Loading {self.source.name}")
        model = self._resources.enter_context(self.source.loaded())
        executor = Executor(
            model, self.source.codec, self.source.args.blocks, self._batch_size, self._sharing
        )
        self.why_not_sharing = executor.why_not_sharing
        if self.why_not_sharing:
            notify(f"Sharing is off ({self.why_not_sharing}). Results are the same, but take longer.")
        return executor
