"""The figures that are no mean of their scores, under the names by which results files know them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from steering_harness.base.errors import InputError, unknown

Aggregation = Callable[[list[Any]], float]

OF_LM_EVAL = "lm_eval."
"""Stands before a name in lm-eval's registry."""


def aggregation_named(name: str) -> Aggregation:
    if name in _OURS:
        return _OURS[name]
    import lm_eval.api.metrics  # noqa: F401  (fills the registry)
    from lm_eval.api.registry import aggregation_registry

    known = [OF_LM_EVAL + each for each in aggregation_registry]
    if name not in known:
        raise InputError(unknown("aggregation", name, [*_OURS, *known]))
    found: Aggregation = aggregation_registry.get(name.removeprefix(OF_LM_EVAL))
    return found


def token_perplexity(scores: Sequence[Sequence[float]]) -> float:
    """From each text's log-likelihood and its number of tokens."""
    log_likelihood, tokens = map(math.fsum, zip(*scores, strict=True))
    return math.exp(-log_likelihood / tokens) if tokens else math.nan


def variation(scores: Sequence[Sequence[float]]) -> float:
    """The standard deviation over the mean, from each document's count, sum and sum of squares."""
    count, total, squares = map(math.fsum, zip(*scores, strict=True))
    return math.sqrt(max(0.0, count * squares - total**2)) / total if total else math.nan


_OURS: dict[str, Aggregation] = {"token_perplexity": token_perplexity, "variation": variation}
