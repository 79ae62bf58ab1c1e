"""A measure: what a figure reports, and from which samples."""

from collections.abc import Callable, Mapping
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
    by_task: Mapping[str, Callable[[list[Any]], float]] | None = None
    """In a group, each task's own aggregation."""
    is_scale: bool = False
    """True for a rating or a length, which is no rate even where every score happens to be 0 or 1."""


def paired_name(analysis: Mapping[str, Any]) -> str:
    """`acc_difference`, or with a filter `exact_match_difference,strict-match`."""
    if "metric" not in analysis:
        return str(analysis["analysis"])
    metric, comma, filter_name = analysis["metric"].partition(",")
    return f"{metric}_{analysis['analysis']}{comma}{filter_name}"
