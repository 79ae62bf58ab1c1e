"""Which of a model's layers get an adapter."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

_NO_ADAPTER_ON_OUT_PROJ = "falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h"
"""PEFT refuses one on these models, whose fused kernels would pass it by."""


class Projections(NamedTuple):
    names: list[str]
    has_experts: bool

    @property
    def kinds(self) -> list[str]:
        """As they are named within a block."""
        return list(dict.fromkeys(re.sub(r"^.*?\.\d+\.", "", name) for name in self.names))


def projections_in(model: PreTrainedModel, blocks: nn.ModuleList) -> Projections:
    """The blocks' linear layers, except in routers, in routed experts, and where an adapter cannot act."""
    routing = {each for module in model.modules() for part in _routing(module) for each in part.modules()}
    passed_by = {each for module in blocks.modules() for each in _passed_by(module, model.config.model_type)}
    linear = {each for each in blocks.modules() if isinstance(each, nn.Linear | Conv1D)}
    chosen = linear - routing - passed_by
    return Projections([name for name, each in model.named_modules() if each in chosen], bool(routing))


def _routing(module: nn.Module) -> Iterator[nn.Module]:
    """Some routers are linear layers, and so are the routed experts of some checkpoints."""
    children = dict(module.named_children())
    if children.keys() & {"experts", "router", "router_gate"}:
        yield from (
            each for name, each in children.items() if re.search("^experts$|router|^(.*expert_)?gate$", name)
        )


def _passed_by(module: nn.Module, model_type: str) -> Iterator[nn.Module]:
    for name, child in module.named_children():
        # A Mamba mixer reads this layer's weight, and never calls it.
        is_never_called = name == "dt_proj" and hasattr(module, "A_log")
        if is_never_called or (name == "out_proj" and model_type in _NO_ADAPTER_ON_OUT_PROJ):
            yield child
        # Sparse attention's choice of tokens has no gradient.
        elif name == "indexer":
            yield from child.modules()
