"""Where a model comes from. Everything but its weights is known at once, so input is checked first."""

from __future__ import annotations

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, fields
from functools import cached_property, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import transformers
import xxhash

from steering_harness.backends.hf.adapters import Adapter, adapter_layers, check_supported
from steering_harness.backends.hf.loading import (
    device_named,
    input_device,
    is_offloaded,
    load_weights,
    pinned,
    placement,
    quantisation,
)
from steering_harness.base.cache import Cache
from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import digest
from steering_harness.engine.description import ModelDescription, describe
from steering_harness.engine.model_args import FOR_ANY_MODEL, ModelArgs
from steering_harness.engine.text import TextCodec

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


class ModelSource(ABC):
    name: str
    revision: str
    """A hub commit, or else a hash of the weights and configuration."""
    dtype: str
    device: str
    has_own_code = False
    """Whether its owner has added hooks or modules, of which nothing can be assumed."""

    def __init__(self, args: ModelArgs, model: ModelDescription, tokenizer: PreTrainedTokenizerBase) -> None:
        self.args, self.model_type = args, model.model_type
        self.block_count, self.head_count = model.block_count, model.head_count
        self.width, self.vocabulary_size = model.width, model.vocabulary_size
        self.has_repetition_penalty = model.has_repetition_penalty
        if args.max_length and model.context and args.max_length > model.context:
            raise InputError(
                f"max_length {args.max_length} is more than the model's context of {model.context}"
            )
        self.context: int | None = args.max_length or model.context
        self.codec = TextCodec(tokenizer, model.end_tokens, args)
        self.adapter = Adapter(args.peft, args.plain_token) if args.peft else None
        self.adapter_configs = [self.adapter.config] if self.adapter else []
        self.training_record = self.adapter.record if self.adapter else None

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @cached_property
    def identity(self) -> str:
        """Covers all that decides what the base model computes."""
        libraries = ["torch", "transformers", "peft", *["bitsandbytes"] * bool(self.args.quantising)]
        loading = self.args.model_dump(
            include={"attn_implementation", "blocks", "device_map", "max_memory", "parallelize"}
        )
        versions = list(map(version, libraries))
        return digest(versions, self.revision, self.dtype, self.device_type, loading, self.args.quantising)

    @contextmanager
    def loaded(self) -> Iterator[PreTrainedModel]:
        model = self._load()
        with self.adapter.attached(model) if self.adapter else nullcontext():
            yield model

    @abstractmethod
    def _load(self) -> PreTrainedModel: ...


class Checkpoint(ModelSource):
    """A hub id or a local folder."""

    def __init__(self, name: str, args: ModelArgs, cache: Cache | None = None) -> None:
        self.name = name
        if args.quantising and find_spec("bitsandbytes") is None:
            raise InputError("quantised loading needs bitsandbytes: pip install bitsandbytes")
        if Path(name, "adapter_config.json").exists():
            raise InputError(f"{name} holds an adapter: give its base model as --model and it as --adapter")
        try:
            self.revision, self._access, folder = pinned(name, args.revision, args.plain_token)
            self._access["trust_remote_code"] = args.trust_remote_code
            model, tokenizer = self._opened(args, folder, cache)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open model {name!r}: {first_line(error)}") from error
        if model.auto_class is None:
            raise InputError(f"model {name!r} ({model.model_type}) is not a causal language model")
        super().__init__(args, model, tokenizer)
        self._auto_class, self.device = model.auto_class, device_named(args.device)
        dtype = args.dtype or ("float32" if self.device_type == "cpu" else "auto")
        self.dtype = model.stored_dtype if dtype == "auto" else dtype

    @cached_property
    def elsewhere(self) -> Callable[[], Checkpoint]:
        """Opens the same model in another process, on that one's own device."""
        args = self.args.model_copy(
            update={"device": self.device_type, "revision": self._access.get("revision")}
        )
        return partial(_the_same, self.name, args, self._contents)

    @property
    def _contents(self) -> str:
        return digest(self.identity, self.adapter and self.adapter.digest, self.codec.digest)

    def _opened(
        self, args: ModelArgs, folder: Path, cache: Cache | None
    ) -> tuple[ModelDescription, PreTrainedTokenizerBase]:
        """The Auto classes take longer to import than a cached run does, so their findings are kept."""
        name, access = self.name, self._access
        cache = None if args.tokenizer or args.trust_remote_code else cache
        key = digest(
            [field.name for field in fields(ModelDescription)], version("transformers"), name, self.revision
        )
        if cache and (kept := cache.get([key])):
            values, tokenizer_class, files = json.loads(kept[key])
            # A commit's files never change, so the hub need not be asked again about each.
            is_here = all((folder / file).exists() for file in files)
            tokenizer = getattr(transformers, tokenizer_class).from_pretrained(
                name, local_files_only=is_here, **access
            )
            return ModelDescription(**values), tokenizer
        config = transformers.AutoConfig.from_pretrained(name, **access)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            args.tokenizer or name, **(access | {"revision": None} if args.tokenizer else access)
        )
        generation: Any = config.get_text_config()
        with suppress(OSError):
            generation = transformers.GenerationConfig.from_pretrained(name, **access)
        model, tokenizer_class = describe(config, generation), type(tokenizer).__name__
        if cache and getattr(transformers, tokenizer_class, None) is type(tokenizer):
            files = [str(path.relative_to(folder)) for path in (*folder.glob("*"), *folder.glob("*/*.jinja"))]
            cache.put({key: json.dumps([asdict(model), tokenizer_class, files]).encode()})
        return model, tokenizer

    def _load(self) -> PreTrainedModel:
        return load_weights(
            self._auto_class,
            self.name,
            dtype=self.dtype,
            **placement(self.args, self.device),
            **quantisation(self.args, self.dtype),
            **self.args.model_dump(include={"attn_implementation"}, exclude_none=True),
            **self._access,
        )


def _the_same(name: str, args: ModelArgs, contents: str) -> Checkpoint:
    if (source := Checkpoint(name, args))._contents != contents:
        raise InputError(f"the processes have different copies of {name!r}, its adapter, or the libraries")
    return source


class LoadedModel(ModelSource):
    """A model that the caller holds, perhaps with a PEFT adapter on it. It is left as it was found."""

    def __init__(self, model: Any, tokenizer: PreTrainedTokenizerBase, args: ModelArgs) -> None:
        if given := args.model_dump(exclude=FOR_ANY_MODEL, exclude_defaults=True):
            raise InputError(f"{', '.join(given)} cannot be set for a model that is already loaded")
        inner = getattr(model, "_orig_mod", model)
        self._model: PreTrainedModel = inner.get_base_model() if hasattr(inner, "get_base_model") else inner
        if not isinstance(self._model, transformers.PreTrainedModel):
            raise InputError(f"model must be a name or a transformers model, not {type(model).__name__}")
        settings = getattr(self._model, "generation_config", None)
        super().__init__(args, describe(self._model.config, settings), tokenizer)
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
        self.dtype, self.device = (
            str(self._model.dtype).removeprefix("torch."),
            str(input_device(self._model)),
        )
        adapter_state = [(x.active_adapters, x.disable_adapters, getattr(x, "scaling", None)) for x in layers]
        named = (*self._model.named_parameters(), *self._model.named_buffers())
        is_opaque, self.has_own_code = _is_opaque(self._model), _has_own_code(self._model)
        self._tensors = {} if is_opaque else dict(named)
        self._weights_digest = _tensors_digest(self._tensors)
        self.revision = digest(
            # What cannot be hashed may have changed, so such a model matches no earlier run.
            uuid.uuid4() if self.has_own_code or is_opaque else self._weights_digest,
            self._model.config.to_json_string(),
            self._model.config.get_text_config()._attn_implementation,
            adapter_state,
        )

    def refresh(self) -> None:
        """Before more work on a model that its owner has had in the meantime."""
        has_new_code = _has_own_code(self._model) and not self.has_own_code
        if has_new_code or _tensors_digest(self._tensors) != self._weights_digest:
            raise InputError("the model's weights have changed, or it has new hooks: make a new SteeredLM")
        if self.has_own_code:
            self.identity = digest(self.identity, uuid.uuid4())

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
