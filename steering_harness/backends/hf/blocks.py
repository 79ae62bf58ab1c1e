"""Partial forwards through a model's own code: run some of its blocks, or only its head.

A skipped block is replaced by a stub for the length of one call, so masks, position encodings, the final
norm and logit capping all remain the architecture's own.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel

from steering_harness.backends.hf.loading import input_device
from steering_harness.base.errors import InputError

Visit = Callable[[int, Tensor], Tensor]
"""Sees a block's output [rows, tokens, width] and returns what the next block receives."""


@contextmanager
def replaced_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    # accelerate keeps a `forward` of its own on the instance, which must survive.
    own = vars(module).get("forward")
    vars(module)["forward"] = forward
    try:
        yield
    finally:
        del vars(module)["forward"]
        if own is not None:
            vars(module)["forward"] = own


@contextmanager
def replaced_forwards(forwards: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    with ExitStack() as stack:
        for module, forward in forwards.items():
            stack.enter_context(replaced_forward(module, forward))
        yield


def find_blocks(model: PreTrainedModel, path: str | None = None) -> nn.ModuleList:
    count = model.config.get_text_config().num_hidden_layers
    decoder = set(model.get_decoder().modules())
    lists = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == count
    }
    outermost = [
        name
        for name, module in lists.items()
        if module in decoder and not any(name.startswith(f"{other}.") for other in lists)
    ]
    if path is None and len(outermost) == 1:
        return lists[outermost[0]]
    if path in lists:
        return lists[path]
    raise InputError(
        f"cannot tell which module holds the {count} blocks of {type(model).__name__} "
        f"(candidates: {', '.join(lists) or 'none'}); name it with --model_args blocks=PATH"
    )


class _Stop(Exception):
    """Ends a forward once its last block has run."""


@dataclass(frozen=True)
class _Span:
    first: int
    last: int | None
    visit: Visit
    states: Tensor | None

    @cached_property
    def stand_in(self) -> Tensor | None:
        """What skipped blocks return: a copy, since their hooks still run and may change it."""
        return None if self.states is None else self.states.clone()


class Blocks:
    """A model's decoder blocks. Use `run` and `logits` inside `attached`, from one thread."""

    def __init__(self, model: PreTrainedModel, path: str | None = None) -> None:
        self.model = model
        self.modules = find_blocks(model, path)
        self.device = input_device(model)
        self._span: _Span | None = None
        self._extra_outputs: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.modules)

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as stack:
            for layer, block in enumerate(self.modules):
                stack.enter_context(replaced_forward(block, partial(self._forward, layer, block.forward)))
                # The last of its hooks, so that it sees what the model's owner has made of the output.
                stack.enter_context(block.register_forward_hook(partial(self._visit, layer)))
            yield

    def mlp_only_for(self, layer: int, tokens: NDArray[np.bool_]) -> AbstractContextManager[None]:
        """In a forward of one row, this block's MLP writes zero for the other tokens."""
        mlp = getattr(self.modules[layer], "mlp", None)
        if tokens.all() or not isinstance(mlp, nn.Module):
            return nullcontext()
        # Some MLPs cannot take no tokens.
        return replaced_forward(
            mlp, partial(_on_some_tokens, mlp.forward, np.flatnonzero(tokens).tolist() or [0])
        )

    def run(self, first: int, last: int, states: Tensor | None, visit: Visit, **inputs: Any) -> None:
        """Run blocks `first` to `last`. Above block 0, `states` stands in as the output of the one before."""
        with suppress(_Stop):
            self._call(_Span(first, last, visit, states), **inputs)

    def logits(self, states: Tensor) -> Tensor:
        """Float32 logits [n, vocabulary] from the last block's output [n, width]."""
        span = _Span(len(self), None, lambda _, output: output, states[:, None])
        placeholders = torch.zeros((len(states), 1), dtype=torch.long, device=self.device)
        logits: Tensor = self._call(span, input_ids=placeholders, use_cache=False).logits
        return logits.squeeze(1).float()

    def _call(self, span: _Span, **inputs: Any) -> Any:
        self._span = span
        try:
            return self.model(**inputs, return_dict=True)
        finally:
            self._span = None

    def _forward(self, layer: int, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        span = self._span
        if span is not None and layer < span.first:
            extras = self._extra_outputs.get(layer)
            return span.stand_in if extras is None else (span.stand_in, *[None] * extras)
        output = forward(*args, **kwargs)
        if not isinstance(output, Tensor):
            self._extra_outputs[layer] = len(output) - 1
        return output

    def _visit(self, layer: int, _block: nn.Module, _inputs: object, output: Any) -> Any:
        span = self._span
        if span is None or layer < span.first - 1:
            return output
        given = span.states if layer < span.first else None
        output = map_states(output, lambda own: span.visit(layer, own if given is None else given))
        if layer == span.last:
            raise _Stop
        return output


def _on_some_tokens(
    forward: Callable[..., Any], tokens: list[int], states: Tensor, *args: Any, **kwargs: Any
) -> Any:
    if args or kwargs or states.ndim != 3:
        return forward(states, *args, **kwargs)
    index = torch.tensor(tokens, device=states.device)
    return map_states(
        forward(states[:, index]),
        lambda some: some.new_zeros(states.shape).index_copy(1, index.to(some.device), some),
    )


def map_states(output: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Change the hidden states in a block's output, which is a tensor or a tuple that starts with one."""
    return change(output) if isinstance(output, Tensor) else (change(output[0]), *output[1:])
