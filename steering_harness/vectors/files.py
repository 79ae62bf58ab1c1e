"""A vector file of any known kind."""

from pathlib import Path

from steering_harness.base.errors import InputError, about
from steering_harness.base.progress import notify
from steering_harness.steering.intervention import vector_fault
from steering_harness.vectors.containers import Container, open_container
from steering_harness.vectors.layouts import layout_of
from steering_harness.vectors.saved import Saved, parts_of


class VectorStore:
    def __init__(self, path: Path, contents: Container | None = None) -> None:
        """Given its `contents`, no file is read, and `path` only names them."""
        file = contents or open_container(path)
        self.path, self.metadata = path, file.metadata
        with about(path):
            self.layout = layout_of(path, file)

    def describe(self, key: str | None) -> str:
        return f"the vector in {self.path}" if key is None else f"the vector {key!r} in {self.path}"

    def get(self, key: str | None) -> Saved:
        with about(self.path):
            saved = self.layout.read(key)
        vectors = parts_of(saved).values()
        for vector in vectors:
            if fault := vector_fault(vector, None):
                raise InputError(f"{self.describe(key)} {fault}")
        if len({len(vector) for vector in vectors}) > 1:
            raise InputError(f"{self.path}: its layers' vectors differ in width")
        if not any(vector.any() for vector in vectors):
            notify(f"Note: {self.describe(key)} is all zeros, so it steers nothing")
        return saved
