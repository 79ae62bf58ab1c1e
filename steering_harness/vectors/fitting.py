"""Runs a method, and checks what it returns."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steering_harness.base.errors import InputError
from steering_harness.plugins.registry import Plugin
from steering_harness.steering.intervention import NamedTensors, Vector
from steering_harness.vectors.containers import plain_values
from steering_harness.vectors.methods import Activations, FitContext, Method

_VECTOR = "vector"


@dataclass(frozen=True, eq=False)
class Fit:
    """What steers one layer."""

    vector: Vector
    tensors: NamedTensors


def fit(method: Plugin[Method], positive: Activations, negative: Activations, layer: int, seed: int) -> Fit:
    seed, width = seed % 2**32, positive.shape[1]
    sides: list[Any] = [positive.copy(), negative.copy()]
    if not method.value.takes_arrays:
        import torch

        sides = list(map(torch.from_numpy, sides))
    with nullcontext() if method.is_shipped else _seeded(seed), method.blamed():
        result = method.value.fit(FitContext(positive=sides[0], negative=sides[1], layer=layer, seed=seed))
    named = result if isinstance(result, Mapping) else {_VECTOR: result}
    if _VECTOR not in named:
        raise InputError(f"{method} returned the names {list(named)}, and none is {_VECTOR!r}")
    tensors = {name: _copied(method, name, value) for name, value in named.items()}
    if (vector := tensors.pop(_VECTOR)).shape != (width,):
        raise InputError(f"{method} returned shape {list(vector.shape)}, not [{width}]")
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise InputError(f"{method} returned NaN or infinity in {name!r}")
    return Fit(vector, tensors)


def _copied(method: Plugin[Method], name: str, value: Any) -> NDArray[np.float32]:
    with method.blamed():
        array = np.asarray(value) if isinstance(value, int | float | np.number) else plain_values(value)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu" or isinstance(value, tuple):
        raise InputError(
            f"{method} returned {type(value).__name__} as its {name}, not a tensor of real numbers"
        )
    return np.array(array, dtype=np.float32)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A method that draws from a global generator must give every arm and run the same vector."""
    import torch

    of_python, of_numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed)
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)
