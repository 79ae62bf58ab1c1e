"""Finds the fastest way to run a model that agrees with its ordinary forward."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import get_layer_types_and_kwargs

from steering_harness.engine.batch import Batch
from steering_harness.engine.blocks import Blocks, map_states
from steering_harness.engine.plain_batch import CachedBatch, UncachedBatch
from steering_harness.engine.requests import Generate
from steering_harness.engine.shared_batch import SharedBatch
from steering_harness.errors import InputError, first_line
from steering_harness.steering.intervention import Intervention, Vector

_PROMPT, _STEPS = 6, 2
_MOST_ROUNDING = 0.25


def fastest_exact_batch(blocks: Blocks, may_share: bool) -> tuple[type[Batch], str | None]:
    """The kind of batch to use and, if it is not the sharing one, why not."""
    probe = _Probe(blocks)
    reason = _other_layer_types(blocks) or probe.fault(SharedBatch) if may_share else "turned off by option"
    if reason is None:
        return SharedBatch, None
    if probe.fault(CachedBatch) is None:
        return CachedBatch, reason
    if (fault := probe.fault(UncachedBatch)) is None:
        return UncachedBatch, f"{reason}; its cache cannot be used either"
    raise InputError(f"{type(blocks.model).__name__} cannot be steered as a causal language model: {fault}")


def _other_layer_types(blocks: Blocks) -> str | None:
    layer_types, _ = get_layer_types_and_kwargs(blocks.model.config.get_text_config())
    others = sorted(set(layer_types) - {"full_attention", "sliding_attention"})
    return f"the model has {', '.join(others)} layers" if others else None


class _Probe:
    """Three rows that share, split and leave, steered so late that the most blocks are skipped."""

    def __init__(self, blocks: Blocks) -> None:
        config = blocks.model.config.get_text_config()
        random = np.random.default_rng(0)
        self._blocks = blocks
        self._layer = max(0, len(blocks) - 2)
        self._tokens = random.integers(min(config.vocab_size, 1000), size=(3, _PROMPT + _STEPS))
        self._tokens[1:, :3] = self._tokens[0, :3]
        self._tokens[2, :-1] = self._tokens[1, :-1]
        self._vectors: list[Vector] = list(random.standard_normal((3, config.hidden_size), dtype=np.float32))
        self._is_coarse = blocks.model.dtype.itemsize < 4 or getattr(blocks.model, "is_quantized", False)
        self._tolerance = 5e-2 if self._is_coarse else 1e-4

    def fault(self, kind: type[Batch]) -> str | None:
        try:
            # First, since its faults are the more telling.
            expected = self._expected
            deviation = _deviation(self._batch_logits(kind), expected)
            is_close = deviation <= self._tolerance or deviation <= self._allowance_for_rounding()
        # Architectures that break an assumption can fail in any way at all.
        except Exception as error:
            return f"a trial run failed ({first_line(error)})"
        return None if is_close else f"a trial run differed from a plain forward by {deviation:.1e}"

    @cached_property
    def _expected(self) -> Tensor:
        return _tips(self._ordinary_logits(slice(None)))

    def _allowance_for_rounding(self) -> float:
        """In few bits, and most of all in 8, a model's own forward depends on what else is in its batch."""
        if not self._is_coarse:
            return 0.0
        alone = torch.cat([self._ordinary_logits(slice(row, row + 1)) for row in range(len(self._tokens))])
        return min(3 * _deviation(_tips(alone), self._expected), _MOST_ROUNDING)

    def _ordinary_logits(self, rows: slice) -> Tensor:
        def steer(states: Tensor) -> Tensor:
            if states.ndim != 3:
                raise ValueError("its blocks pass on several residual streams instead of one")
            vectors = torch.tensor(np.stack(self._vectors[rows]), device=states.device)
            return (states.float() + vectors[:, None]).to(states.dtype)

        block = self._blocks.modules[self._layer]
        with block.register_forward_hook(lambda _module, _inputs, output: map_states(output, steer)):
            input_ids = torch.tensor(self._tokens[rows], device=self._blocks.device)
            logits: Tensor = self._blocks.model(input_ids=input_ids, use_cache=False, return_dict=True).logits
        return logits.float()

    def _batch_logits(self, kind: type[Batch]) -> Tensor:
        requests = [
            Generate(tuple(tokens[:_PROMPT]), _STEPS + 1, intervention=Intervention({self._layer: vector}))
            for tokens, vector in zip(self._tokens.tolist(), self._vectors, strict=True)
        ]
        top = len(self._blocks) - 1
        batch = kind(self._blocks, requests, [top])
        tips = []
        for rows, columns in (
            ([0, 1, 2], slice(_PROMPT)),
            ([0, 1, 2], slice(-2, -1)),
            ([1, 2], slice(-1, None)),
        ):
            tokens = self._tokens[rows, columns]
            states = batch.extend(np.array(rows), tokens.tolist(), unread=[tokens.shape[1] - 1])[top]
            tips.append(states.take(states.index[:, -1]))
        return self._blocks.logits(torch.cat(tips))


def _tips(logits: Tensor) -> Tensor:
    """Those that the probe's three steps read."""
    return torch.cat([logits[:, -3], logits[:, -2], logits[1:, -1]])


def _deviation(actual: Tensor, expected: Tensor) -> float:
    return float(((actual - expected).norm(dim=1) / expected.norm(dim=1)).mean())
