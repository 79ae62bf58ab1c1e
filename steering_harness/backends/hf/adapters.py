"""PEFT adapters: finding their files, attaching them, and scaling their effect."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any

from huggingface_hub import snapshot_download
from safetensors import SafetensorError

from steering_harness.backends.hf.loading import NEEDS_ROOM, is_offloaded
from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import files_digest
from steering_harness.engine import training_record

if TYPE_CHECKING:
    from torch import nn

_FILES = ["adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"]
_STARTS_THAT_CHANGE_THE_BASE = "pissa", "olora", "corda", "astra", "loftq", "lora_ga"


class Adapter:
    """An adapter in a local folder or on the hub. Opening it reads no weights into a model."""

    def __init__(self, name: str, token: str | None = None) -> None:
        self.name = name
        try:
            is_local, wanted = Path(name).is_dir(), [*_FILES, training_record.FILE]
            self._folder = Path(
                name if is_local else snapshot_download(name, allow_patterns=wanted, token=token)
            )
            self.config: dict[str, Any] = json.loads((self._folder / _FILES[0]).read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"adapter {name!r} is no PEFT folder or hub id: {first_line(error)}") from error
        files = [path for file in _FILES if (path := self._folder / file).exists()]
        if len(files) < 2:
            raise InputError(f"adapter {name!r} has no {_FILES[1]}")
        if not isinstance(self.config, dict) or "peft_type" not in self.config:
            raise InputError(f"adapter {name!r} has no peft_type in its {_FILES[0]}")
        check_supported(self.config)
        self.digest = files_digest(files)
        self.record = training_record.read_record(self._folder)

    @contextmanager
    def attached(self, model: nn.Module) -> Iterator[None]:
        """Put the adapter's layers into `model`, and take them out again afterwards."""
        from peft import PeftModel

        # PEFT would write the adapted weights over the base model's own files.
        if is_offloaded(model):
            raise InputError(f"an adapter {NEEDS_ROOM}")
        modules = [(module, dict(module._modules), module.training) for module in model.modules()]
        with _same_trainable_parameters(model):
            try:
                try:
                    PeftModel.from_pretrained(model, self._folder, strict_adapter_check="error")
                except (RuntimeError, ValueError) as error:
                    cause = " ".join(str(error).split())[:300]
                    raise InputError(f"adapter {self.name!r} does not fit the model: {cause}") from error
                except (SafetensorError, UnpicklingError) as error:
                    raise InputError(f"cannot read adapter {self.name!r}: {first_line(error)}") from error
                yield
            finally:
                # PEFT's own `unload` would leave the adapter's `modules_to_save` in place of the originals.
                for module, children, training in modules:
                    module._modules.update(children)
                    module.training = training
                vars(model).pop("peft_config", None)


def check_supported(config: dict[str, Any]) -> None:
    if config.get("num_virtual_tokens") or config.get("alora_invocation_tokens"):
        raise InputError("adapters that add or watch for tokens (prompt tuning, aLoRA) are not supported")
    for key in "megatron_config", "shadow_model":
        # PEFT would import a module, or load another model and perhaps its code, on the file's word.
        if config.get(key) and (key, config[key]) != ("shadow_model", "mirror"):
            raise InputError(f"an adapter with {key} can load code from elsewhere, so it is not supported")
    rewriting = {
        "bias": config.get("bias") not in (None, "none"),
        "init_lora_weights": str(config.get("init_lora_weights"))
        .lower()
        .startswith(_STARTS_THAT_CHANGE_THE_BASE),
        "kasa_config": config.get("kasa_config"),
        "layer_replication": config.get("layer_replication"),
    }
    for key in filter(rewriting.get, rewriting):
        raise InputError(
            f"an adapter with {key}={config[key]} rewrites the base model, so it cannot be turned off. "
            "Save it as a plain LoRA, or merge it and give the result as the model"
        )


def scales_linearly(config: dict[str, Any]) -> bool:
    """Whether the adapter's whole weight change is a LoRA product, which one factor scales."""
    extras = ("use_dora", "modules_to_save", "trainable_token_indices")
    return config.get("peft_type") == "LORA" and not any(config.get(extra) for extra in extras)


def adapter_layers(model: nn.Module) -> list[Any]:
    # Importing peft takes seconds, and a model cannot hold its layers unless it is imported already.
    if "peft" not in sys.modules:
        return []
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper

    return [
        module for module in model.modules() if isinstance(module, BaseTunerLayer | AuxiliaryTrainingWrapper)
    ]


@contextmanager
def scaled_adapter(model: nn.Module, scale: float) -> Iterator[None]:
    """Multiply the adapter's weight change by `scale`. At 0 this is exactly the base model."""
    layers = adapter_layers(model)
    with ExitStack() as stack:
        if layers and scale == 0:
            stack.enter_context(_same_trainable_parameters(model))
            for layer in layers:
                stack.callback(layer.enable_adapters, not layer.disable_adapters)
                layer.enable_adapters(False)
        elif layers and scale != 1:
            from peft.helpers import rescale_adapter_scale

            stack.enter_context(rescale_adapter_scale(model, float(scale)))
        yield


@contextmanager
def _same_trainable_parameters(model: nn.Module) -> Iterator[None]:
    """PEFT freezes and unfreezes parameters as it goes, and the model may be in the middle of training."""
    before = [(parameter, parameter.requires_grad) for parameter in model.parameters()]
    try:
        yield
    finally:
        for parameter, requires_grad in before:
            parameter.requires_grad_(requires_grad)
