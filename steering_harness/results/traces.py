"""What is kept of a watched reply's states, and the file that holds it beside the samples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from steering_harness.base.errors import InputError, first_line


@dataclass(frozen=True, eq=False, slots=True)
class Trace:
    geometry: NDArray[np.float32]
    """[4, tokens, layers], from which the predictor's features follow."""
    vector_norm: float
    strength: float
    prompt_tokens: int
    reply_tokens: int


def traces_as_bytes(traces: Sequence[Trace | None]) -> bytes:
    """Tensors are named `LAYERS.field`, by how many layers were read. `row` is the sample's place."""
    by_depth: dict[int, dict[int, Trace]] = defaultdict(dict)
    for row, trace in enumerate(traces):
        if trace:
            by_depth[trace.geometry.shape[-1]][row] = trace
    tensors = {f"{depth}.row": np.array(list(rows)) for depth, rows in by_depth.items()}
    for depth, rows in by_depth.items():
        tensors |= {
            f"{depth}.{name}": np.array([getattr(t, name) for t in rows.values()]) for name in _FIELDS
        }
    return bytes(save(tensors))


def read_traces(path: Path) -> dict[int, Trace]:
    traces: dict[int, Trace] = {}
    try:
        tensors = load_file(path)
        for depth in {name.partition(".")[0] for name in tensors}:
            rows, *scalars = (tensors[f"{depth}.{name}"].tolist() for name in ("row", *_FIELDS[1:]))
            traces.update(zip(rows, map(Trace, tensors[f"{depth}.geometry"], *scalars), strict=True))
    except (OSError, KeyError, ValueError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged: {first_line(error)}") from error
    return traces


_FIELDS = [field.name for field in fields(Trace)]
