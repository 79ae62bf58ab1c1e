"""Switches attention heads off, at every token."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from steering_harness.engine.blocks import Blocks
from steering_harness.engine.requests import Head
from steering_harness.errors import InputError

_OUTPUT_PROJECTIONS = "o_proj", "out_proj", "c_proj", "dense"


@contextmanager
def ablated(blocks: Blocks, heads: Iterable[Head]) -> Iterator[None]:
    """Zero each head's part of what enters its block's output projection, and any adapter on that."""
    by_layer = defaultdict(list)
    for layer, number in heads:
        by_layer[layer].append(number)
    with ExitStack() as stack:
        for layer, numbers in by_layer.items():
            count = blocks.model.config.get_text_config().per_layer_config[layer].num_attention_heads
            projection = _output_projection(blocks.modules[layer], layer)
            stack.enter_context(projection.register_forward_pre_hook(partial(_without, numbers, count)))
        yield


def _output_projection(block: nn.Module, layer: int) -> nn.Module:
    modules: dict[str, nn.Module] = dict(block.named_modules())
    for name, module in modules.items():
        parent, _, own = name.rpartition(".")
        if own in _OUTPUT_PROJECTIONS and ("attn" in parent or "attention" in parent):
            return module
    raise InputError(f"block {layer} has no attention heads that can be ablated")


def _without(numbers: list[int], count: int, _module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    by_head: Tensor = inputs[0].unflatten(-1, (count, -1))
    return by_head.index_fill(-2, torch.tensor(numbers, device=by_head.device), 0).flatten(-2)
