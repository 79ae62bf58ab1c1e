"""Vector files: safetensors, with one 1-D tensor a key."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from steering_harness.errors import InputError, first_line, unknown
from steering_harness.files.text import check_size
from steering_harness.progress import notify
from steering_harness.steering.intervention import Vector, vector_fault

MAX_MEGABYTES = 10_000


class VectorStore:
    def __init__(self, path: Path) -> None:
        check_size(path, MAX_MEGABYTES)
        self.path = path
        try:
            self._file = safe_open(path, framework="numpy")
        except (OSError, SafetensorError) as error:
            raise InputError(f"{path} is not a safetensors file: {first_line(error)}") from error
        self._keys = set(self._file.keys())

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

    def _tensor(self, key: str) -> Vector:
        if self._file.get_slice(key).get_dtype().startswith(("BF", "F8")):
            # NumPy lacks these types. Other files are checked without waiting for torch to import.
            return np.asarray(safe_open(self.path, framework="pt").get_tensor(key).float())
        return np.asarray(self._file.get_tensor(key), dtype=np.float32)
