"""A measure: what a figure reports, and from which samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

SCORED_IN_PARTS = (
    *("word_perplexity", "byte_perplexity", "bits_per_byte"),
    *("bleu", "chrf", "ter", "f1", "mcc", "brier_score"),
)
"""The metrics of lm-eval whose score for one document is no number, but the parts that it aggregates."""


@dataclass(frozen=True)
class MetricSpec:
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
    return with_suffix(analysis["metric"], f"_{analysis['analysis']}")


def with_suffix(metric: str, suffix: str) -> str:
    """A filter's name stays last, where lm-eval has it."""
    name, comma, filter_name = metric.partition(",")
    return f"{name}{suffix}{comma}{filter_name}"
