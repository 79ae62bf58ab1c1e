"""A model that the caller holds, which is known by a hash of its weights."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import transformers
import xxhash

from steering_harness.backends.hf.adapters import adapter_layers, check_supported
from steering_harness.backends.hf.backend import TransformersBackend
from steering_harness.backends.hf.description import describe
from steering_harness.backends.hf.loading import (
    input_device,
    is_offloaded,
)
from steering_harness.backends.hf.private_names import attention_implementation, uncompiled
from steering_harness.base.errors import InputError
from steering_harness.base.hashing import digest
from steering_harness.engine.model_args import FOR_ANY_MODEL, ModelArgs

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


class LoadedModel(TransformersBackend):
    """It may have a PEFT adapter on it, and is left as it was found."""

    def __init__(self, model: Any, tokenizer: PreTrainedTokenizerBase, args: ModelArgs) -> None:
        if given := args.model_dump(exclude=FOR_ANY_MODEL, exclude_defaults=True):
            raise InputError(f"{', '.join(given)} cannot be set for a model that is already loaded")
        inner = uncompiled(model)
        self._model: PreTrainedModel = inner.get_base_model() if hasattr(inner, "get_base_model") else inner
        if not isinstance(self._model, transformers.PreTrainedModel):
            raise InputError(f"model must be a name or a transformers model, not {type(model).__name__}")
        layers = adapter_layers(self._model)
        configs = [config.to_dict() for config in getattr(inner, "peft_config", {}).values()]
        for config in configs:
            check_supported(config)
        if layers and args.peft:
            raise InputError("the model already has an adapter, so another cannot be added")
        if any(getattr(layer, "merged", False) for layer in layers):
            raise InputError(
                "the model's adapter is merged, so it cannot be turned off: call unmerge_adapter()"
            )
        adapter_state = [(x.active_adapters, x.disable_adapters, getattr(x, "scaling", None)) for x in layers]
        named = (*self._model.named_parameters(), *self._model.named_buffers())
        is_opaque, self.has_own_code = _is_opaque(self._model), _has_own_code(self._model)
        self._tensors = {} if is_opaque else dict(named)
        self._weights_digest = _tensors_digest(self._tensors)
        revision = digest(
            # What cannot be hashed may have changed, so such a model matches no earlier run.
            uuid.uuid4() if self.has_own_code or is_opaque else self._weights_digest,
            self._model.config.to_json_string(),
            attention_implementation(self._model.config.get_text_config()),
            adapter_state,
        )
        super().__init__(
            describe(self._model.config, getattr(self._model, "generation_config", None)),
            tokenizer,
            args,
            configs if layers else (),
            name=self._model.name_or_path or type(self._model).__name__,
            revision=revision,
            dtype=str(self._model.dtype).removeprefix("torch."),
            device=str(input_device(self._model)),
        )

    def refresh(self) -> None:
        has_new_code = _has_own_code(self._model) and not self.has_own_code
        if has_new_code or _tensors_digest(self._tensors) != self._weights_digest:
            raise InputError("the model's weights have changed, or it has new hooks: make a new SteeredLM")
        if self.has_own_code:
            self.info.identity = digest(self.info.identity, uuid.uuid4())

    def _load(self) -> PreTrainedModel:
        return self._model


def _tensors_digest(tensors: Mapping[str, Tensor]) -> str:
    import torch

    hasher = xxhash.xxh3_128()
    for name, tensor in tensors.items():
        hasher.update(name.encode())
        hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def _is_opaque(model: PreTrainedModel) -> bool:
    """Quantised weights keep their scales outside the model's tensors, and offloaded ones are elsewhere."""
    return getattr(model, "is_quantized", False) or is_offloaded(model)


def _has_own_code(model: PreTrainedModel) -> bool:
    from torch.nn.modules import module as torch_modules

    modules = list(model.modules())
    code: list[object] = [
        *torch_modules._global_forward_pre_hooks.values(),
        *torch_modules._global_forward_hooks.values(),
    ]
    code += [hook for m in modules for hook in (*m._forward_pre_hooks.values(), *m._forward_hooks.values())]
    # Each way of quantising brings layers of its own.
    if not getattr(model, "is_quantized", False):
        code += [*map(type, modules), *(module.forward for module in modules)]
    packages = {str(getattr(each, "__module__", "")).partition(".")[0] for each in code}
    return bool(packages - {"torch", "transformers", "transformers_modules", "peft", "accelerate"})
