"""Vectors that were given in Python. They are read as the same values in a torch file would be."""

from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import PrivateAttr

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import digest
from steering_harness.base.schema import Schema
from steering_harness.plugins.function import Function
from steering_harness.vectors.containers import UNNAMED, Container, container_of, with_layer_numbers
from steering_harness.vectors.files import VectorStore

_NAME = Path("the given tensor")


class GivenVectors(Schema):
    """A copy of the caller's values. Its fields are all that results record of them."""

    shape: list[int] | dict[str, list[int]]
    hash: str
    _store: VectorStore = PrivateAttr()

    @classmethod
    def of(cls, value: Any) -> Self:
        arrays = _copied(_unwrapped(value))
        shapes = {str(name): list(array.shape) for name, array in arrays.items()}
        hashes = {str(name): sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}
        given = cls(shape=shapes.get(UNNAMED, shapes), hash=digest(shapes, hashes)[:32])
        given._store = store = VectorStore(_NAME, Container(list(arrays), arrays.__getitem__))
        # Which block a negative number means depends on the model.
        if all(isinstance(name, int) and name >= 0 for name in arrays):
            store.layout = replace(store.layout, layers=tuple(sorted(arrays)))
        return given

    @property
    def store(self) -> VectorStore:
        return self._store


def as_vector_key(value: Any) -> Any:
    """A value of `steering.vector`, with any tensors in it under `tensor`. Other values stay as they are."""
    if isinstance(value, dict) and "tensor" in value:
        is_read = isinstance(value["tensor"], GivenVectors)
        return value if is_read else value | {"tensor": GivenVectors.of(value["tensor"])}
    return {"tensor": GivenVectors.of(value)} if _holds_tensors(value) else value


def _holds_tensors(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, Function | list)
    is_by_layer = all(isinstance(key, int) for key in with_layer_numbers(value))
    is_by_name = all(isinstance(each, Function) and not callable(each.target) for each in value.values())
    return bool(value) and (is_by_layer or is_by_name)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return with_layer_numbers({key: _unwrapped(each) for key, each in value.items()})
    if isinstance(value, list):
        return list(map(_unwrapped, value))
    return value.target if isinstance(value, Function) else value


def _copied(values: Any) -> dict[Any, Any]:
    container, arrays = container_of(values), {}
    for name in container.names:
        try:
            array = container.load(name)
        # As for a tensor that is sparse, or on the meta device.
        except (TypeError, RuntimeError) as error:
            raise InputError(f"{_NAME} cannot be read: {first_line(error)}") from error
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu" or not array.size:
            raise InputError(f"a vector is a recipe, a file or a tensor of real numbers, not {array!r:.60}")
        arrays[name] = array.astype(np.float32)
    return arrays
