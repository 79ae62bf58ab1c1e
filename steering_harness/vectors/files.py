"""Vector files with one 1-D tensor a key: safetensors, or a dictionary saved by torch."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from steering_harness.errors import InputError, first_line, unknown
from steering_harness.files.text import check_size
from steering_harness.progress import notify
from steering_harness.steering.intervention import Vector, vector_fault

MAX_MEGABYTES = 10_000

_Contents = tuple[set[str], Callable[[str], Vector]]


class VectorStore:
    def __init__(self, path: Path) -> None:
        check_size(path, MAX_MEGABYTES)
        self.path = path
        self._keys, self._tensor = (_torch if path.suffix.lower() in (".pt", ".pth") else _safetensors)(path)

    def __len__(self) -> int:
        return len(self._keys)

    def describe(self, key: str | None) -> str:
        return f"the vector in {self.path}" if key is None else f"the vector {key!r} in {self.path}"

    def get(self, key: str | None) -> Vector:
        if key is None and len(self) != 1:
            raise InputError(f"{self.path} holds {len(self)} vectors: choose with steering.vector.key")
        if key is not None and key not in self._keys:
            raise InputError(f"{self.path}: {unknown('vector', key, self._keys)}")
        vector = self._tensor(min(self._keys) if key is None else key)
        if fault := vector_fault(vector, None):
            raise InputError(f"{self.describe(key)} {fault}")
        if not vector.any():
            notify(f"Note: {self.describe(key)} is all zeros, so it steers nothing")
        return vector


def _safetensors(path: Path) -> _Contents:
    try:
        file = safe_open(path, framework="numpy")
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is not a safetensors file: {first_line(error)}") from error

    def tensor(key: str) -> Vector:
        if file.get_slice(key).get_dtype().startswith(("BF", "F8")):
            # NumPy lacks these types. Other files are checked without waiting for torch to import.
            return np.asarray(safe_open(path, framework="pt").get_tensor(key).float())
        return np.asarray(file.get_tensor(key), dtype=np.float32)

    return set(file.keys()), tensor


def _torch(path: Path) -> _Contents:
    import torch

    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    # A damaged archive can fail in any way at all.
    except Exception as error:
        raise InputError(f"{path} is damaged, or holds more than tensors, which is never run") from error
    tensors = saved if isinstance(saved, dict) else {"vector": saved}
    if not all(isinstance(key, str) and isinstance(value, torch.Tensor) for key, value in tensors.items()):
        raise InputError(f"{path} must hold one tensor, or a dictionary from names to tensors")
    return set(tensors), lambda key: np.asarray(tensors[key].detach().float())
