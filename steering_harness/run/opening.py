"""From the `model` option to an engine. No weights are read here."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from steering_harness.backends.hf.source import Checkpoint, LoadedModel, ModelSource
from steering_harness.base.cache import Cache
from steering_harness.base.errors import InputError
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.run.options import SteeringOptions

_LM_EVAL_SPELLINGS = "hf", "hf-auto", "huggingface"


def open_engine(model: Any, tokenizer: Any, options: SteeringOptions) -> Engine:
    with ExitStack() as on_failure:
        cache = on_failure.enter_context(Cache(None if options.dry_run else options.cache))
        source = _source(model, tokenizer, options.all_model_args(), cache)
        on_failure.pop_all()
    return Engine(source, cache, options.batch_size, sharing=not options.no_sharing)


def _source(model: Any, tokenizer: Any, args: ModelArgs, cache: Cache) -> ModelSource:
    if not isinstance(model, str | Path):
        if tokenizer is None:
            raise InputError("a loaded model needs tokenizer=")
        return LoadedModel(model, tokenizer, args)
    if tokenizer is not None:
        raise InputError("tokenizer= goes with a loaded model; for a named one use model_args tokenizer=NAME")
    return checkpoint_named(model, args, cache)


def checkpoint_named(model: str | Path, args: ModelArgs, cache: Cache | None = None) -> Checkpoint:
    if model in _LM_EVAL_SPELLINGS:
        if args.pretrained is None:
            raise InputError("name a model: --model NAME, or --model hf --model_args pretrained=NAME")
        return Checkpoint(args.pretrained, args, cache)
    if args.pretrained not in (None, str(model)):
        raise InputError(
            f"--model is {str(model)!r}, but pretrained= goes with --model hf, the only back end"
        )
    return Checkpoint(str(model), args, cache)
