"""Opening any checkpoint: pinning its revision, choosing its device and loading all of its weights.

torch is imported late, since a cached run can do without it.
"""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import transformers
from safetensors import SafetensorError
from transformers.utils.hub import cached_file

from steering_harness.backends.hf.private_names import execution_device
from steering_harness.base.errors import InputError, RunFailed, first_line
from steering_harness.base.hashing import files_digest
from steering_harness.engine.model_args import ModelArgs

if TYPE_CHECKING:
    import torch

NEEDS_ROOM = "needs the whole model in memory, and some is offloaded: add devices, or use load_in_4bit=true"


def pinned(name: str, revision: str | None, token: str | None) -> tuple[str, dict[str, Any], Path]:
    """A hub commit or a folder's hash, the options that load exactly that, and where its files are kept."""
    config_file = Path(str(cached_file(name, "config.json", revision=revision, token=token)))
    if Path(name).is_dir():
        files = [
            path for path in Path(name).iterdir() if path.suffix in (".safetensors", ".bin", ".json", ".py")
        ]
        return files_digest(files), {"token": token}, Path(name)
    commit = config_file.parent.name
    return commit, {"token": token, "revision": commit}, config_file.parent


def load_weights(auto_class: str, name: str, **options: Any) -> transformers.PreTrainedModel:
    import torch

    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            name, output_loading_info=True, **options
        )
    except (ImportError, OSError, SafetensorError, ValueError) as error:
        raise InputError(f"cannot load model {name!r}: {first_line(error)}") from error
    except torch.OutOfMemoryError as error:
        raise RunFailed(
            f"model {name!r} does not fit in memory: try --model_args device_map=auto, or load_in_4bit=true"
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"model {name!r} has no weights for {missing[0]}, which would be left random")
    return cast("transformers.PreTrainedModel", model)


def placement(args: ModelArgs, device: str) -> dict[str, Any]:
    """The options that say which device holds each block."""
    limits = {int(key) if key.isdecimal() else key: size for key, size in (args.max_memory or {}).items()}
    return {
        "device_map": args.device_map or ("auto" if args.parallelize or limits else device),
        "max_memory": limits or None,
        "offload_folder": args.offload_folder,
    }


def quantisation(args: ModelArgs, dtype: str) -> dict[str, Any]:
    """Nothing for a checkpoint that was saved quantised, which says so itself."""
    if not args.quantising:
        return {}
    # Left alone, bitsandbytes computes in float32 whatever the model's type.
    settings = {"bnb_4bit_compute_dtype": dtype} | args.quantising
    return {"quantization_config": transformers.BitsAndBytesConfig(**settings)}


def is_offloaded(model: torch.nn.Module) -> bool:
    """Whether some weights are fetched from the CPU or disk for each forward."""
    return any(parameter.is_meta for parameter in model.parameters())


def input_device(model: transformers.PreTrainedModel) -> torch.device:
    """Where the embedding is computed. If it is offloaded, its weights are elsewhere."""
    import torch

    embedding = model.get_input_embeddings()
    device = next(embedding.parameters()).device
    return torch.device(execution_device(embedding)) if device.type == "meta" else device


def device_named(name: str | None) -> str:
    """With no index in the name, it is this process's own accelerator."""
    if name == "cpu" or (name is None and version("torch").endswith("+cpu")):
        return "cpu"
    import torch

    name = name or str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    try:
        return str(torch.empty(0, device=name).device)
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"device {name!r} is not available: {first_line(error)}") from error
