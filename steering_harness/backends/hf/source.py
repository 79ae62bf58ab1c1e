"""Where a model comes from. Everything but its weights is known at once, so input is checked first."""

from __future__ import annotations

import json
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, fields
from functools import cached_property, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import transformers
import xxhash

from steering_harness.backends.hf.adapters import Adapter, adapter_layers, check_supported, scales_linearly
from steering_harness.backends.hf.description import auto_class_of, describe
from steering_harness.backends.hf.loading import (
    device_named,
    input_device,
    is_offloaded,
    load_weights,
    pinned,
    placement,
    quantisation,
)
from steering_harness.backends.hf.private_names import attention_implementation, uncompiled
from steering_harness.base.cache import Cache
from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import digest
from steering_harness.engine.backend import Backend, Executor
from steering_harness.engine.model_args import FOR_ANY_MODEL, ModelArgs
from steering_harness.engine.model_info import ModelDescription, ModelInfo, NamedAdapter
from steering_harness.engine.requests import ModelVariant

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


class TransformersBackend(Backend):
    has_own_code = False
    """Whether its owner has added hooks or modules, of which nothing can be assumed."""

    def __init__(
        self,
        model: ModelDescription,
        tokenizer: PreTrainedTokenizerBase,
        args: ModelArgs,
        own_adapters: Sequence[dict[str, Any]] = (),
        *,
        name: str,
        revision: str,
        dtype: str,
        device: str,
    ) -> None:
        """`own_adapters` are the configurations of those that are on the model already."""
        self._adapter = adapter = Adapter(args.peft, args.plain_token) if args.peft else None
        self._adapter_configs = [adapter.config] if adapter else own_adapters
        self.info = ModelInfo(
            model,
            tokenizer,
            args,
            name=name,
            revision=revision,
            identity=_identity(args, revision, dtype, device),
            dtype=dtype,
            device=device,
            has_adapter=bool(own_adapters),
            adapter=NamedAdapter(adapter.name, adapter.digest) if adapter else None,
            training_record=adapter.record if adapter else None,
        )

    def check_variant(self, variant: ModelVariant) -> None:
        if variant.adapter_scale not in (0, 1) and not all(map(scales_linearly, self._adapter_configs)):
            raise InputError("only a plain LoRA adapter can take an adapter scale other than 0 or 1")

    @contextmanager
    def loaded(self, max_rows: int | None, sharing: bool) -> Iterator[Executor]:
        # A fully cached run never pays for importing the modelling code.
        from steering_harness.backends.hf.executor import BatchExecutor

        with self.torch_model() as model:
            yield BatchExecutor(model, self.info, max_rows, sharing, self.has_own_code)

    @contextmanager
    def torch_model(self) -> Iterator[PreTrainedModel]:
        model = self._load()
        with self._adapter.attached(model) if self._adapter else nullcontext():
            yield model

    @abstractmethod
    def _load(self) -> PreTrainedModel: ...


def _identity(args: ModelArgs, revision: str, dtype: str, device: str) -> str:
    libraries = ["torch", "transformers", "peft", *["bitsandbytes"] * bool(args.quantising)]
    loading = args.model_dump(
        include={"attn_implementation", "blocks", "device_map", "max_memory", "parallelize"}
    )
    versions = list(map(version, libraries))
    return digest(versions, revision, dtype, device.partition(":")[0], loading, args.quantising)


class _Configured(NamedTuple):
    """What a checkpoint's small files say."""

    model: ModelDescription
    auto_class: str | None
    stored_dtype: str
    tokenizer: PreTrainedTokenizerBase


class Checkpoint(TransformersBackend):
    """A hub id or a local folder."""

    def __init__(self, name: str, args: ModelArgs, cache: Cache | None = None) -> None:
        if args.quantising and find_spec("bitsandbytes") is None:
            raise InputError("quantised loading needs bitsandbytes: pip install bitsandbytes")
        if Path(name, "adapter_config.json").exists():
            raise InputError(f"{name} holds an adapter: give its base model as --model and it as --adapter")
        try:
            revision, self._access, folder = pinned(name, args.revision, args.plain_token)
            self._access["trust_remote_code"] = args.trust_remote_code
            model, auto_class, stored_dtype, tokenizer = self._configured(name, revision, args, folder, cache)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open model {name!r}: {first_line(error)}") from error
        if auto_class is None:
            raise InputError(f"model {name!r} ({model.model_type}) is not a causal language model")
        self._auto_class, device = auto_class, device_named(args.device)
        dtype: str = args.dtype or ("float32" if device.startswith("cpu") else "auto")
        dtype = stored_dtype if dtype == "auto" else dtype
        super().__init__(model, tokenizer, args, name=name, revision=revision, dtype=dtype, device=device)
        self.info.model_option = name

    @classmethod
    def open(cls, args: ModelArgs, cache: Cache | None) -> Checkpoint:
        if args.pretrained is None:
            raise InputError("name a model: --model NAME, or --model hf --model_args pretrained=NAME")
        return cls(args.pretrained, args, cache)

    @cached_property
    def elsewhere(self) -> Callable[[], Checkpoint]:
        """On that process's own device."""
        args = self.info.args.model_copy(
            update={"device": self.info.device_type, "revision": self._access.get("revision")}
        )
        return partial(_the_same, self.info.name, args, self._contents)

    @property
    def _contents(self) -> str:
        info = self.info
        return digest(info.identity, info.adapter and info.adapter.digest, info.codec.digest)

    def _configured(
        self, name: str, revision: str, args: ModelArgs, folder: Path, cache: Cache | None
    ) -> _Configured:
        """The Auto classes take longer to import than a cached run does, so their findings are kept."""
        access = self._access
        cache = None if args.tokenizer or args.trust_remote_code else cache
        key = digest(
            [field.name for field in fields(ModelDescription)], version("transformers"), name, revision
        )
        if cache and (kept := cache.get([key])):
            values, auto_class, stored_dtype, tokenizer_class, files = json.loads(kept[key])
            # A commit's files never change, so the hub need not be asked again about each.
            is_here = all((folder / file).exists() for file in files)
            tokenizer = getattr(transformers, tokenizer_class).from_pretrained(
                name, local_files_only=is_here, **access
            )
            return _Configured(ModelDescription(**values), auto_class, stored_dtype, tokenizer)
        config = transformers.AutoConfig.from_pretrained(name, **access)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            args.tokenizer or name, **(access | {"revision": None} if args.tokenizer else access)
        )
        generation: Any = config.get_text_config()
        with suppress(OSError):
            generation = transformers.GenerationConfig.from_pretrained(name, **access)
        model, tokenizer_class = describe(config, generation), type(tokenizer).__name__
        auto_class, stored_dtype = (
            auto_class_of(config),
            str(config.dtype or "float32").removeprefix("torch."),
        )
        if cache and getattr(transformers, tokenizer_class, None) is type(tokenizer):
            files = [str(path.relative_to(folder)) for path in (*folder.glob("*"), *folder.glob("*/*.jinja"))]
            findings = asdict(model), auto_class, stored_dtype, tokenizer_class, files
            cache.put({key: json.dumps(findings).encode()})
        return _Configured(model, auto_class, stored_dtype, tokenizer)

    def _load(self) -> PreTrainedModel:
        info = self.info
        return load_weights(
            self._auto_class,
            info.name,
            dtype=info.dtype,
            **placement(info.args, info.device),
            **quantisation(info.args, info.dtype),
            **info.args.model_dump(include={"attn_implementation"}, exclude_none=True),
            **self._access,
        )


def _the_same(name: str, args: ModelArgs, contents: str) -> Checkpoint:
    if (backend := Checkpoint(name, args))._contents != contents:
        raise InputError(f"the processes have different copies of {name!r}, its adapter, or the libraries")
    return backend


class LoadedModel(TransformersBackend):
    """A model that the caller holds, perhaps with a PEFT adapter on it. It is left as it was found."""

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
