"""Which blocks are steered. Layer k is the output of zero-based block k."""

import math
import re
from fractions import Fraction

LAYER_SPEC = re.compile(
    r"(?P<trained>trained or )?((?P<percent>\d+(\.\d+)?)\s*%|(?P<first>\d+)(\s*-\s*(?P<last>\d+))?|all)"
)


def resolve_layers(spec: int | str, block_count: int, trained: int | None = None) -> tuple[int, ...]:
    """The blocks that `12`, `67%`, `10-20` (inclusive) or `all` names in a model of this depth.

    `trained or 67%` is the block at which the adapter was `trained`, where that is known.
    """
    match = LAYER_SPEC.fullmatch(str(spec))
    if match is None:
        raise ValueError(f"layer {spec!r} is not a block number, a depth (67%), a range (10-20) or 'all'")
    if match["trained"] and trained is not None:
        return resolve_layers(trained, block_count)
    if match["percent"]:
        depth = Fraction(match["percent"]) / 100
        if depth > 1:
            raise ValueError(f"layer {spec} is deeper than 100%")
        nearest_ties_down = math.ceil(depth * block_count - Fraction(1, 2))
        return (min(nearest_ties_down, block_count - 1),)
    if not match["first"]:
        return tuple(range(block_count))
    first, last = int(match["first"]), int(match["last"] or match["first"])
    if first > last:
        raise ValueError(f"layer range {spec} runs backwards")
    if last >= block_count:
        raise ValueError(f"layer {spec} does not exist: the model's blocks are 0 to {block_count - 1}")
    return tuple(range(first, last + 1))


def layer_label(layers: tuple[int, ...]) -> int | str:
    return layers[0] if len(layers) == 1 else f"{layers[0]}-{layers[-1]}"
