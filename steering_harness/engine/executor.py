"""Computes requests on a loaded model: groups them, picks a kind of batch for each group, and runs it."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel

from steering_harness.engine import hardware, loops
from steering_harness.engine.adapters import scaled_adapter
from steering_harness.engine.batch import Batch
from steering_harness.engine.batching import MAX_ROWS, Capacity, plain_batches, shared_batches
from steering_harness.engine.blocks import Blocks
from steering_harness.engine.inner_sites import ablated, check_writes
from steering_harness.engine.plain_batch import CachedBatch, UncachedBatch
from steering_harness.engine.requests import AS_LOADED, Capture, Diverge, Generate, Request, Sampling, Weights
from steering_harness.engine.self_check import fastest_exact_batch
from steering_harness.engine.shared_batch import SharedBatch
from steering_harness.engine.text import TextCodec
from steering_harness.progress import Advance


class _Group(NamedTuple):
    """What the rows of one batch must have in common."""

    request_type: type
    kind: type[Batch]
    layers: tuple[int, ...]
    sampling: Sampling | None
    prompt_length: int | None
    is_long: bool


class Executor:
    def __init__(
        self,
        model: PreTrainedModel,
        codec: TextCodec,
        blocks_path: str | None,
        max_rows: int | None,
        sharing: bool,
    ) -> None:
        self._model, self._codec = model, codec
        self._blocks = Blocks(model, blocks_path)
        self._max_rows = max_rows or MAX_ROWS
        rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
        self._rope_switch = (
            rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else math.inf
        )
        with self._session(AS_LOADED):
            self._kind, self.why_not_sharing = fastest_exact_batch(self._blocks, sharing)

    def run(
        self, requests: Sequence[Request[Any]], weights: Weights, advance: Advance
    ) -> Generator[dict[Request[Any], bytes], None, None]:
        """Yield raw answers as they finish, each followed by what its steering achieved.

        The model is as it was once the iterator ends or is closed.
        """
        with self._session(weights):
            if any(r.intervention and r.intervention.site not in ("output", "embedding") for r in requests):
                check_writes(self._blocks)
            for group, rows in self._batches(requests):
                clean = [Diverge(row.prompt) for row in rows] if group.request_type is Diverge else []
                batch = group.kind(self._blocks, [*rows, *clean], group.layers)
                for answers in self._loop(batch, rows, advance):
                    yield {rows[row]: raw + batch.achieved[row].tobytes() for row, raw in answers.items()}
                # Its keys and values go before the next batch is sized or made.
                del batch

    @contextmanager
    def _session(self, weights: Weights) -> Iterator[None]:
        with ExitStack() as stack:
            for module in self._model.modules():
                if module.training:
                    stack.callback(setattr, module, "training", True)
            self._model.eval()
            stack.enter_context(scaled_adapter(self._model, weights.adapter_scale))
            stack.enter_context(ablated(self._blocks, weights.ablated_heads))
            stack.enter_context(torch.inference_mode())
            stack.enter_context(self._blocks.attached())
            stack.enter_context(hardware.onednn_linear(self._model, weights_are_fixed=True))
            yield

    def _loop(self, batch: Batch, rows: list[Any], advance: Advance) -> loops.Answers:
        if isinstance(rows[0], Generate):
            return loops.generate(batch, rows, self._codec, advance)
        if isinstance(rows[0], Diverge):
            return loops.diverge(batch, rows, advance)
        return (loops.capture if isinstance(rows[0], Capture) else loops.score)(batch, rows, advance)

    def _batches(self, requests: Sequence[Request[Any]]) -> Iterator[tuple[_Group, list[Request[Any]]]]:
        groups: dict[_Group, list[Request[Any]]] = defaultdict(list)
        for request in requests:
            groups[self._group(request)].append(request)
        for group, members in groups.items():
            token_bytes = hardware.key_value_bytes(self._model)
            if group.kind is not SharedBatch:
                # Such a batch is one forward, so its activations count too.
                token_bytes += (
                    2 * self._model.config.get_text_config().hidden_size * self._model.dtype.itemsize
                )
            capacity = Capacity(
                self._max_rows, hardware.batch_bytes(self._model) // token_bytes, len(self._blocks)
            )
            if group.kind is SharedBatch:
                for cut, steered in _by_untouched_blocks(members, len(self._blocks) - 1).items():
                    yield from ((group, rows) for rows in shared_batches(steered, capacity, cut + 1))
            else:
                yield from ((group, rows) for rows in plain_batches(members, capacity))

    def _group(self, request: Request[Any]) -> _Group:
        kind = self._kind
        generates = isinstance(request, Generate)
        # LongRoPE encodes every position anew once any sequence in the forward is long.
        is_long = request.length > self._rope_switch
        if is_long and kind is not UncachedBatch:
            kind = CachedBatch if len(request.inputs) > self._rope_switch else UncachedBatch
        return _Group(
            type(request),
            kind,
            request.layers if isinstance(request, Capture) else (len(self._blocks) - 1,),
            request.sampling if isinstance(request, Generate) else None,
            len(request.prompt) if generates and kind is not SharedBatch else None,
            is_long,
        )


def _by_untouched_blocks(requests: list[Request[Any]], last_block: int) -> dict[int, list[Request[Any]]]:
    """Clean rows join the rows that are steered deepest, with which they share the most."""
    deepest = max(
        (r.intervention.last_untouched_block for r in requests if r.intervention), default=last_block
    )
    groups = defaultdict(list)
    for request in requests:
        groups[request.intervention.last_untouched_block if request.intervention else deepest].append(request)
    return groups
