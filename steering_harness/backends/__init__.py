"""The back ends, and the one way to open a model. Each public module here is a shipped back end."""

from pathlib import Path
from typing import Any

from steering_harness.base.cache import Cache
from steering_harness.base.errors import InputError
from steering_harness.base.schema import parse_options
from steering_harness.engine.backend import Backend
from steering_harness.engine.model_args import ModelArgs
from steering_harness.plugins.registry import Registry, installed

_LM_EVAL_SPELLINGS = "hf", "hf-auto", "huggingface"


def _backend_class(value: Any) -> type[Backend]:
    if not (isinstance(value, type) and Backend in value.__mro__):
        raise InputError("it must be a subclass of Backend")
    return value


BACKENDS = Registry("back end", __name__, _backend_class)


def open_backend(model: Any, args: ModelArgs, cache: Cache | None = None, tokenizer: Any = None) -> Backend:
    """`model` is a back end, its name, a hub id, a folder or a loaded model. No weights are read here."""
    if isinstance(model, str | Path):
        if tokenizer is not None:
            raise InputError(
                "tokenizer= goes with a loaded model; for a named one use model_args tokenizer=NAME"
            )
        return _named(model, args, cache)
    if isinstance(model, Backend):
        if given := ["tokenizer"] * (tokenizer is not None) + list(args.model_dump(exclude_defaults=True)):
            raise InputError(f"{', '.join(given)} cannot be set for a back end that is already open")
        return model
    if tokenizer is None:
        raise InputError("a loaded model needs tokenizer=")
    from steering_harness.backends.hf.loaded_model import LoadedModel

    return LoadedModel(model, tokenizer, _as_taken_by(LoadedModel, args))


def _named(model: str | Path, args: ModelArgs, cache: Cache | None) -> Backend:
    name = str(model)
    if model in _LM_EVAL_SPELLINGS:
        name = "hf"
    elif not _is_a_backend(model):
        if args.pretrained not in (None, name):
            raise InputError(f"--model is {name!r}, but pretrained= goes with a back end, as in --model hf")
        from steering_harness.backends.hf.checkpoint import Checkpoint

        return Checkpoint(name, _as_taken_by(Checkpoint, args), cache)
    plugin = BACKENDS.resolve(name)
    with plugin.blamed():
        backend = plugin.value.open(_as_taken_by(plugin.value, args), cache)
        backend.info.model_option = backend.info.model_option or name
    return backend


def _is_a_backend(model: str | Path) -> bool:
    """A folder comes first, and a hub id's slash spares the search of installed packages."""
    if isinstance(model, Path) or "/" in model or Path(model, "config.json").exists():
        return False
    return model in BACKENDS.shipped or any(each.name == model for each in installed())


def _as_taken_by(kind: type[Backend], args: ModelArgs) -> ModelArgs:
    return parse_options(kind.Args, args.model_dump(exclude_unset=True))
