"""Writes vectors as our own safetensors, or as a control vector for llama.cpp and repeng."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from safetensors.numpy import save_file

from steering_harness.errors import InputError
from steering_harness.files.folders import make_writable
from steering_harness.steering.intervention import Vector
from steering_harness.vectors.layouts import DIRECTION, FORMAT_KEY, FORMAT_VERSION


def check_target(path: Path) -> None:
    """Done before the work, so that none is lost."""
    if path.suffix.lower() not in (".safetensors", ".gguf"):
        raise InputError(f"{path}: the name of the file to write ends in .safetensors or .gguf")
    if path.exists():
        raise InputError(f"{path} exists, and is not overwritten")
    make_writable(path.parent, "vectors")


def write_vectors(path: Path, vectors: Mapping[int, Vector], provenance: Mapping[str, str]) -> None:
    """Whole or not at all."""
    check_target(path)
    tensors = {f"{DIRECTION}{layer}": vectors[layer].copy() for layer in sorted(vectors)}
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        partial = Path(folder, path.name)
        if path.suffix.lower() == ".gguf":
            _write_gguf(partial, tensors, provenance)
        else:
            save_file(tensors, partial, {**provenance, FORMAT_KEY: str(FORMAT_VERSION)})
        partial.rename(path)


def _write_gguf(path: Path, tensors: Mapping[str, Vector], provenance: Mapping[str, str]) -> None:
    from gguf import GGUFWriter

    if f"{DIRECTION}0" in tensors:
        raise InputError("llama.cpp cannot steer block 0: leave it out with --layer, or write safetensors")
    if "operator" in provenance:
        raise InputError(f"a GGUF control vector is added, so it cannot {provenance['operator']}")
    writer = GGUFWriter(path, "controlvector")
    writer.add_uint32("controlvector.layer_count", len(tensors))
    for key, value in {"model_hint": "unknown", **provenance}.items():
        writer.add_string(f"controlvector.{key}", value)
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
