"""Opening any checkpoint: pinning its revision, choosing its device and loading all of its weights."""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

import torch
import transformers
from transformers.utils.hub import cached_file

from steering_harness.errors import InputError, first_line
from steering_harness.hashing import files_digest


def pinned(name: str, revision: str | None, token: str | None) -> tuple[str, dict[str, Any]]:
    """A hub commit or a folder's hash, and the options that load exactly that."""
    config_file = Path(str(cached_file(name, "config.json", revision=revision, token=token)))
    if Path(name).is_dir():
        files = [
            path for path in Path(name).iterdir() if path.suffix in (".safetensors", ".bin", ".json", ".py")
        ]
        return files_digest(files), {"token": token}
    commit = config_file.parent.name
    return commit, {"token": token, "revision": commit}


def load_weights(auto_class: str, name: str, **options: Any) -> transformers.PreTrainedModel:
    try:
        model, report = getattr(transformers, auto_class).from_pretrained(
            name, output_loading_info=True, **options
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load model {name!r}: {first_line(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"model {name!r} has no weights for {missing[0]}, which would be left random")
    return cast("transformers.PreTrainedModel", model)


def device_named(name: str | None) -> torch.device:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"device {name!r} is not available: {first_line(error)}") from error
