"""Opens safetensors, NumPy, torch, JSON and GGUF files as named arrays, without running any code in them."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from steering_harness.base.errors import InputError, first_line
from steering_harness.files.text import check_size
from steering_harness.vectors.pickled_arrays import STAND_INS, PickledArray

MAX_MEGABYTES = 10_000
UNNAMED = "vector"
"""The name of an array that was saved by itself."""


@dataclass(frozen=True)
class Container:
    names: list[Any]
    load: Callable[[Any], Any]
    """An array, or whatever else a torch dictionary holds under that name."""
    metadata: Mapping[str, Any] = field(default_factory=dict)


def open_container(path: Path) -> Container:
    if path.is_dir():
        raise InputError(f"{path} is a folder: name the vector or weights file in it")
    check_size(path, MAX_MEGABYTES)
    if path.suffix.lower() not in _OPENERS:
        raise InputError(f"{path}: a vector file's name ends in one of {', '.join(_OPENERS)}")
    opener, fault = _OPENERS[path.suffix.lower()]

    def guarded(function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        # A damaged file can fail in any way at all.
        except Exception as error:
            # torch's own message recommends running the file's code.
            cause = "" if opener is _torch else f": {first_line(error)}"
            raise InputError(f"{path} {fault}{cause}") from error

    opened = guarded(opener, path)
    return Container(opened.names, cache(lambda name: guarded(opened.load, name)), opened.metadata)


def _safetensors(path: Path) -> Container:
    file = safe_open(path, framework="numpy")

    def load(name: str) -> Any:
        if file.get_slice(name).get_dtype().startswith(("BF", "F8")):
            # NumPy lacks these types. Other files are checked without waiting for torch to import.
            return plain_values(safe_open(path, framework="pt").get_tensor(name))
        return file.get_tensor(name)

    return Container(list(file.keys()), load, file.metadata() or {})


def _numpy(path: Path) -> Container:
    saved = np.load(path, allow_pickle=False, mmap_mode="r")
    arrays = {UNNAMED: saved} if isinstance(saved, np.ndarray) else saved
    return Container(list(arrays), arrays.__getitem__)


def _torch(path: Path) -> Container:
    import torch

    with torch.serialization.safe_globals(STAND_INS):
        return container_of(torch.load(path, map_location="cpu", weights_only=True))


def with_layer_numbers(entries: dict[str, Any]) -> dict[Any, Any]:
    """If all keys are layer numbers that are spelt as text."""
    is_by_layer = all(re.fullmatch(r"-?(0|[1-9]\d{0,2})", key) for key in entries)
    return {int(key): each for key, each in entries.items()} if is_by_layer else entries


def _json(path: Path) -> Container:
    return container_of(json.loads(path.read_bytes(), object_hook=with_layer_numbers))


def container_of(saved: Any) -> Container:
    """Of a tensor, an array or a list, or of a dictionary of these."""
    values = saved if isinstance(saved, dict) else {UNNAMED: saved}
    return Container(list(values), lambda name: plain_values(values[name]))


def plain_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain_values(each) for key, each in value.items()}
    if isinstance(value, PickledArray):
        return value.array
    if isinstance(value, list | tuple):
        items = list(map(plain_values, value))
        is_regular = all(isinstance(each, int | float | np.ndarray) for each in items)
        return np.array(items) if is_regular and len(set(map(np.shape, items))) == 1 else items
    return value.detach().cpu().float().numpy() if hasattr(value, "detach") else value


def _gguf(path: Path) -> Container:
    from gguf import GGUFReader
    from gguf.quants import dequantize

    reader = GGUFReader(path)
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    metadata = {name: each.contents() for name, each in reader.fields.items() if not name.startswith("GGUF.")}

    def load(name: str) -> Any:
        tensor = tensors[name]
        return tensor.data if tensor.data.dtype.kind == "f" else dequantize(tensor.data, tensor.tensor_type)

    return Container(list(tensors), load, metadata)


_TORCH = _torch, "is damaged, or holds more than tensors, arrays and plain values, which is never run"
_JSON = _json, "is not valid JSON"
_NUMPY = _numpy, "is not a NumPy file of plain arrays"
_OPENERS: dict[str, tuple[Callable[[Path], Container], str]] = {
    ".safetensors": (_safetensors, "is not a safetensors file"),
    ".gguf": (_gguf, "is not a GGUF file"),
    ".json": _JSON,
    ".svec": _JSON,
    ".npy": _NUMPY,
    ".npz": _NUMPY,
    ".pt": _TORCH,
    ".pth": _TORCH,
}
