"""From the `model` option to an engine. No weights are read here."""

from contextlib import ExitStack
from typing import Any

from steering_harness.backends import open_backend
from steering_harness.base.cache import Cache
from steering_harness.engine.engine import Engine
from steering_harness.run.options import SteeringOptions


def open_engine(model: Any, tokenizer: Any, options: SteeringOptions) -> Engine:
    with ExitStack() as on_failure:
        cache = on_failure.enter_context(Cache(None if options.dry_run else options.cache))
        backend = open_backend(model, options.all_model_args(), cache, tokenizer)
        on_failure.pop_all()
    return Engine(backend, cache, options.batch_size, sharing=not options.no_sharing)
