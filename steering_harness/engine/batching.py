"""Cutting requests into batches that fit in memory, keeping together the rows that share the most."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from steering_harness.engine.requests import Request, Tokens

MAX_ROWS = 2048


@dataclass(frozen=True)
class Capacity:
    rows: int
    token_blocks: int
    """How many (token, block) pairs of keys and values fit."""
    block_count: int


def sharing_order(request: Request[Any]) -> tuple[Tokens, float, str]:
    """Rows with one prompt stand together, and among them those whose replies are likeliest to agree."""
    steering = request.intervention
    return (request.prompt, steering.strength, steering.digest) if steering else (request.prompt, 0.0, "")


def plain_batches(requests: Sequence[Request[Any]], capacity: Capacity) -> Iterator[list[Request[Any]]]:
    """Longest first, so that rows of a batch need little padding."""
    ordered = sorted(requests, key=lambda request: -request.length)
    start = 0
    while start < len(ordered):
        fitting = capacity.token_blocks // (ordered[start].length * capacity.block_count)
        size = max(1, min(capacity.rows, fitting))
        yield ordered[start : start + size]
        start += size


def shared_batches(
    requests: Sequence[Request[Any]], capacity: Capacity, lower_blocks: int
) -> Iterator[list[Request[Any]]]:
    """A row is charged only for the tokens that it cannot share with an earlier row of its batch."""
    batch: list[Request[Any]] = []
    latest: dict[str, Request[Any]] = {}
    used = 0

    def cost(request: Request[Any], steering: str) -> int:
        if not batch:
            return request.length * capacity.block_count
        lower = _common_length(batch[-1].inputs, request.inputs)
        upper = max(_steered_alike(other, request) for other in (batch[-1], latest.get(steering, batch[-1])))
        shared = lower * lower_blocks + upper * (capacity.block_count - lower_blocks)
        return request.length * capacity.block_count - shared

    for request in sorted(requests, key=sharing_order):
        steering = sharing_order(request)[2]
        needed = cost(request, steering)
        if batch and (len(batch) == capacity.rows or used + needed > capacity.token_blocks):
            yield batch
            batch, latest, used = [], {}, 0
            needed = cost(request, steering)
        batch.append(request)
        latest[steering] = request
        used += needed
    yield batch


def _common_length(first: Sequence[object], second: Sequence[object]) -> int:
    shorter = min(len(first), len(second))
    if first[:shorter] == second[:shorter]:
        return shorter
    return next(i for i in range(shorter) if first[i] != second[i])


def _steered_alike(first: Request[Any], second: Request[Any]) -> int:
    """How many leading tokens are the same, and steered the same, in both requests."""
    common = _common_length(first.inputs, second.inputs)
    masks = [r.intervention.positions.mask(len(r.prompt), common) for r in (first, second) if r.intervention]
    if not masks:
        return common
    same_steering = sharing_order(first)[2] == sharing_order(second)[2]
    differs = masks[0] != masks[-1] if same_steering else masks[0] | masks[-1]
    return int(differs.argmax()) if differs.any() else common
