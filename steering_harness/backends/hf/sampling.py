"""Choosing the next token, with random numbers that belong to the row and not to the batch."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from steering_harness.engine.requests import Sampling

_USUAL_NUCLEUS = 512


def truncate(logits: Tensor, sampling: Sampling) -> Tensor:
    """Apply temperature, then top-k, then top-p, then min-p. Tokens that are cut get minus infinity."""
    logits = logits / sampling.temperature
    if 0 < sampling.top_k < logits.shape[1]:
        logits = logits.masked_fill(logits < logits.topk(sampling.top_k).values[:, -1:], -math.inf)
    if sampling.top_p < 1:
        floor = _nucleus_floor(logits, sampling.top_p, _USUAL_NUCLEUS)
        logits = logits.masked_fill(logits < floor, -math.inf)
    if sampling.min_p:
        floor = logits.amax(1, keepdim=True) + math.log(sampling.min_p)
        logits = logits.masked_fill(logits < floor, -math.inf)
    return logits


def _nucleus_floor(logits: Tensor, top_p: float, candidates: int) -> Tensor:
    """Each row's lowest logit inside the nucleus. Only rows with a wide nucleus are sorted further."""
    top = logits.topk(min(candidates, logits.shape[1])).values
    is_short = (top - logits.logsumexp(1, keepdim=True)).exp().cumsum(1) < top_p
    floor = top.gather(1, is_short[:, :-1].sum(1, keepdim=True))
    wide = is_short[:, -1]
    if candidates < logits.shape[1] and wide.any():
        floor[wide] = _nucleus_floor(logits[wide], top_p, candidates * 16)
    return floor


def sample(logits: Tensor, streams: Sequence[np.random.Generator]) -> Tensor:
    """Draw one token a row from softmax(logits).

    Gumbel-max changes its pick only at a true near-tie, whereas inverting the cumulative distribution lets
    rounding move the pick among rare tokens. Picking a group of tokens first, then a token in it, gives the
    same distribution from 2√V random numbers instead of V.
    """
    side = math.isqrt(logits.shape[1] - 1) + 1
    padding = (0, side * side - logits.shape[1])
    groups = torch.nn.functional.pad(logits, padding, value=-math.inf).view(-1, side, side)
    draws = np.stack([stream.gumbel(size=(2, side)) for stream in streams])
    noise = torch.tensor(draws, dtype=logits.dtype, device=logits.device)
    group = (groups.logsumexp(2) + noise[:, 0]).argmax(1)
    members = groups[torch.arange(len(groups), device=logits.device), group]
    return group * side + (members + noise[:, 1]).argmax(1)
