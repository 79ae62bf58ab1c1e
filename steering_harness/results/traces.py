"""What is kept of a watched reply's states, and the file that holds it beside the samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from steering_harness.errors import InputError, first_line

_COUNTS = "prompt_tokens", "reply_tokens"


@dataclass(frozen=True, eq=False, slots=True)
class Trace:
    geometry: NDArray[np.float32]
    """[4, tokens, layers], from which the predictor's features follow."""
    vector_norm: float
    strength: float
    prompt_tokens: int
    reply_tokens: int


def traces_as_bytes(traces: Sequence[Trace | None]) -> bytes:
    """`row` says which of the samples each trace belongs to."""
    rows = {row: trace for row, trace in enumerate(traces) if trace}
    tensors = {name: np.array([getattr(trace, name) for trace in rows.values()]) for name in Trace.__slots__}
    return bytes(save(tensors | {"row": np.array(list(rows))}))


def read_traces(path: Path) -> dict[int, Trace]:
    try:
        tensors = load_file(path)
        scalars = [tensors[name].tolist() for name in ("vector_norm", "strength", *_COUNTS)]
        return dict(zip(tensors["row"].tolist(), map(Trace, tensors["geometry"], *scalars), strict=True))
    except (OSError, KeyError, ValueError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged: {first_line(error)}") from error
