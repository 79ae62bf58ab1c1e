"""A measure: what a figure reports, and from which samples."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Measure:
    name: str
    metric: str
    arm: str | None = None
    task: str | None = None
    weight_by_size: bool = True
    aggregation: Callable[[list[Any]], float] | None = None
    """For a metric that is not a mean, such as perplexity."""
    is_scale: bool = False
    """True for a rating or a length, which is no rate even where every score happens to be 0 or 1."""
