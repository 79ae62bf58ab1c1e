"""The hidden states that a task saves, and the file that holds them beside the samples."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from steering_harness.base.errors import InputError, first_line

_METADATA = {"format_version": "1"}


@dataclass(frozen=True, eq=False, slots=True)
class TokenStates:
    states: NDArray[np.float32]
    """[layers, tokens, width]"""
    layers: NDArray[np.int64]
    positions: NDArray[np.int64]
    """Each token's place in the text, from 0."""
    token_ids: NDArray[np.int64]


_FIELDS = [field.name for field in fields(TokenStates)]


def states_as_bytes(rows: Sequence[TokenStates | None]) -> bytes:
    """Tensors are named `ROW.field`, by the sample's line in its file."""
    tensors = {
        f"{row}.{name}": np.ascontiguousarray(getattr(own, name))
        for row, own in enumerate(rows)
        if own
        for name in _FIELDS
    }
    return bytes(save(tensors, _METADATA))


def read_states(path: Path) -> dict[int, TokenStates]:
    try:
        with safe_open(path, "numpy") as file:
            if file.metadata() != _METADATA:
                raise InputError(f"{path} is no states file that this version of steer-eval can read")
            rows = {name.partition(".")[0] for name in file.keys()}  # noqa: SIM118 (it is no mapping)
            return {
                int(row): TokenStates(*(file.get_tensor(f"{row}.{name}") for name in _FIELDS)) for row in rows
            }
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged: {first_line(error)}") from error
