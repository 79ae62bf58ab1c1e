"""A model on the hub or in a folder, which is known by its small files until weights are needed."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from functools import cached_property, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import transformers

from steering_harness.backends.hf.backend import TransformersBackend
from steering_harness.backends.hf.description import auto_class_of, describe
from steering_harness.backends.hf.loading import (
    device_named,
    load_weights,
    pinned,
    placement,
    quantisation,
)
from steering_harness.base.cache import Cache
from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import digest
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.model_info import ModelDescription

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


class _Configured(NamedTuple):
    """What a checkpoint's small files say."""

    model: ModelDescription
    auto_class: str | None
    stored_dtype: str
    tokenizer: PreTrainedTokenizerBase


class Checkpoint(TransformersBackend):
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
