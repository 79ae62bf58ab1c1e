"""Reads the model's states on the texts from which vectors are made."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Capture, ModelVariant, Tokens
from steering_harness.vectors.methods import Activations


@dataclass(frozen=True, eq=False)
class Examples:
    """One side of a contrast, and how its states are read. Documents that share it share the object."""

    prompts: tuple[Tokens, ...]
    layers: tuple[int, ...]
    pooling: Literal["last", "mean"]
    starts: tuple[int, ...]
    """Where each text's reply starts, or 0."""
    adapter_scale: float = 0.0

    def requests(self) -> list[Capture]:
        starts = self.starts if self.pooling == "mean" else [0] * len(self.prompts)
        return [
            Capture(prompt, self.layers, self.pooling, start)
            for prompt, start in zip(self.prompts, starts, strict=True)
        ]


def read_states(engine: Engine, sides: Iterable[Examples]) -> dict[Examples, dict[int, Activations]]:
    """Every side's activations by layer, from one pass over the distinct texts."""
    distinct = list(dict.fromkeys(sides))
    states = {}
    for scale in sorted({side.adapter_scale for side in distinct}):
        group = [side for side in distinct if side.adapter_scale == scale]
        requests = [request for side in group for request in side.requests()]
        answers = iter(engine.run(requests, ModelVariant(scale), "Extracting vectors"))
        for side in group:
            by_layer = np.stack([next(answers) for _ in side.prompts], axis=1)
            states[side] = dict(zip(side.layers, by_layer, strict=True))
    return states
