"""Figures of our own that are no mean of their scores."""

import math
from collections.abc import Sequence


def perplexity(scores: Sequence[Sequence[float]]) -> float:
    """From each text's log-likelihood and its number of tokens."""
    log_likelihood, tokens = map(math.fsum, zip(*scores, strict=True))
    return math.exp(-log_likelihood / tokens) if tokens else math.nan


def variation(scores: Sequence[Sequence[float]]) -> float:
    """The standard deviation over the mean, from each document's count, sum and sum of squares."""
    count, total, squares = map(math.fsum, zip(*scores, strict=True))
    return math.sqrt(max(0.0, count * squares - total**2)) / total if total else math.nan
