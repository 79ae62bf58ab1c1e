"""Where a model comes from. Everything but its weights is known at once, so input is checked first."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
import xxhash
from transformers.models.auto import modeling_auto

from steering_harness.engine.adapters import Adapter, adapter_layers, check_supported
from steering_harness.engine.loading import device_named, load_weights, pinned
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.text import TextCodec
from steering_harness.errors import InputError, first_line
from steering_harness.hashing import digest

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

_CONTEXT_KEYS = "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "context_length"


class ModelSource(ABC):
    name: str
    revision: str
    """A hub commit, or else a hash of the weights and configuration."""
    dtype: torch.dtype
    device: torch.device

    def __init__(
        self, args: ModelArgs, config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase, generation: Any
    ) -> None:
        text_config = config.get_text_config()
        end: Any = getattr(generation, "eos_token_id", None)
        self.has_repetition_penalty = getattr(generation, "repetition_penalty", None) not in (None, 1)
        self.args = args
        self.model_type: str = config.model_type
        self.block_count: int = text_config.num_hidden_layers
        self.width: int = text_config.hidden_size
        self.vocabulary_size: int = text_config.vocab_size
        own_context = next(filter(None, (getattr(text_config, key, None) for key in _CONTEXT_KEYS)), None)
        if args.max_length and own_context and args.max_length > own_context:
            raise InputError(
                f"max_length {args.max_length} is more than the model's context of {own_context}"
            )
        self.context: int | None = args.max_length or own_context
        self.codec = TextCodec(
            tokenizer,
            end if isinstance(end, list) else [end],
            args.add_bos_token,
            args.model_dump(include={"enable_thinking"}, exclude_none=True),
        )
        self.adapter = Adapter(args.peft, args.plain_token) if args.peft else None
        self.adapter_configs = [self.adapter.config] if self.adapter else []
        self.training_record = self.adapter.record if self.adapter else None
        self.head_count: int = getattr(text_config, "num_attention_heads", 0)

    @contextmanager
    def loaded(self) -> Iterator[PreTrainedModel]:
        model = self._load()
        with self.adapter.attached(model) if self.adapter else nullcontext():
            yield model

    @abstractmethod
    def _load(self) -> PreTrainedModel: ...


class Checkpoint(ModelSource):
    """A hub id or a local folder."""

    def __init__(self, name: str, args: ModelArgs) -> None:
        self.name = name
        if Path(name, "adapter_config.json").exists():
            raise InputError(f"{name} holds an adapter: give its base model as --model and it as --adapter")
        try:
            self.revision, access = pinned(name, args.revision, args.plain_token)
            access["trust_remote_code"] = args.trust_remote_code
            config = transformers.AutoConfig.from_pretrained(name, **access)
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                args.tokenizer or name, **(access | {"revision": None} if args.tokenizer else access)
            )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open model {name!r}: {first_line(error)}") from error
        generation: Any = config.get_text_config()
        with suppress(OSError):
            generation = transformers.GenerationConfig.from_pretrained(name, **access)
        super().__init__(args, config, tokenizer, generation)
        self._access, self._auto_class = access, _auto_class(name, config)
        self.device = device_named(args.device)
        stored = config.dtype if isinstance(config.dtype, torch.dtype) else torch.float32
        if args.dtype is None:
            self.dtype = torch.float32 if self.device.type == "cpu" else stored
        else:
            self.dtype = stored if args.dtype == "auto" else getattr(torch, args.dtype)

    def _load(self) -> PreTrainedModel:
        return load_weights(
            self._auto_class,
            self.name,
            dtype=self.dtype,
            device_map=self.args.device_map or self.device,
            **self.args.model_dump(include={"attn_implementation"}, exclude_none=True),
            **self._access,
        )


class LoadedModel(ModelSource):
    """A model that the caller holds, perhaps with a PEFT adapter on it. It is left as it was found."""

    def __init__(self, model: Any, tokenizer: PreTrainedTokenizerBase, args: ModelArgs) -> None:
        fixed = {
            "pretrained",
            "revision",
            "tokenizer",
            "dtype",
            "device",
            "device_map",
            "attn_implementation",
        }
        if given := args.model_dump(include=fixed, exclude_none=True):
            raise InputError(f"{', '.join(given)} cannot be set for a model that is already loaded")
        inner = getattr(model, "_orig_mod", model)
        self._model: PreTrainedModel = inner.get_base_model() if hasattr(inner, "get_base_model") else inner
        if not isinstance(self._model, transformers.PreTrainedModel):
            raise InputError(f"model must be a name or a transformers model, not {type(model).__name__}")
        settings = getattr(self._model, "generation_config", None)
        super().__init__(args, self._model.config, tokenizer, settings)
        layers = adapter_layers(self._model)
        configs = [config.to_dict() for config in getattr(inner, "peft_config", {}).values()]
        for config in configs:
            check_supported(config)
        if layers and self.adapter:
            raise InputError("the model already has an adapter, so another cannot be added")
        if any(getattr(layer, "merged", False) for layer in layers):
            raise InputError(
                "the model's adapter is merged, so it cannot be turned off: call unmerge_adapter()"
            )
        if layers:
            self.adapter_configs = configs
        self.name = self._model.name_or_path or type(self._model).__name__
        self.dtype, self.device = self._model.dtype, self._model.device
        adapter_state = [(x.active_adapters, x.disable_adapters, getattr(x, "scaling", None)) for x in layers]
        self.revision = digest(
            _tensors_digest(self._model),
            self._model.config.to_json_string(),
            self._model.config.get_text_config()._attn_implementation,
            adapter_state,
            # What a caller's own hook does cannot be hashed, so such a model matches no earlier run.
            uuid.uuid4() if _has_own_hooks(self._model) else None,
        )

    def _load(self) -> PreTrainedModel:
        return self._model


def _tensors_digest(model: PreTrainedModel) -> str:
    hasher = xxhash.xxh3_128()
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        hasher.update(name.encode())
        hasher.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def _has_own_hooks(model: PreTrainedModel) -> bool:
    return any(
        not str(getattr(hook, "__module__", "")).startswith(("transformers.", "peft."))
        for module in model.modules()
        for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values())
    )


def _auto_class(name: str, config: PreTrainedConfig) -> str:
    if not config.is_encoder_decoder:
        is_remote = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
        if is_remote or config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            return "AutoModelForCausalLM"
        if config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            return "AutoModelForImageTextToText"
    raise InputError(f"model {name!r} ({config.model_type}) is not a causal language model")
