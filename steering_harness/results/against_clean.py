"""The analyses that set each condition against the clean one, and report that as a figure."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from statistics import fmean
from typing import Any

from steering_harness.results.figures import Figure, figures_of
from steering_harness.results.measure import Measure, paired_name
from steering_harness.results.pairs import Cell, cells_of, clean_of, contrast, pairs_of
from steering_harness.results.samples import Sample

AGAINST_CLEAN = "difference", "ratio", "reply_change"
UNLESS_CLEAN = "unless_clean"


def against_clean(
    analysis: Mapping[str, Any], samples: Sequence[Sample], measures: Sequence[Measure]
) -> Iterator[Figure]:
    name, kind = paired_name(analysis), analysis["analysis"]
    measure = Measure(name, name, is_scale=True)
    source = next((each for each in measures if each.name == analysis.get("metric")), None)
    # Rescoring keeps the figures of a metric that is not a mean as they were.
    if source is None and kind != "reply_change":
        return
    cells = cells_of(samples, source.metric if source else None)
    for cell in cells:
        if (clean := clean_of(cell, cells, or_base=True)) is None:
            continue
        if source is None:
            yield from _figure(cell, clean, measure, _reply_change)
        elif kind == "difference" and source.aggregation is None:
            found = contrast(source, [(1, cell), (-1, clean)])
            yield Figure(
                measure, cell.arm, dict(cell.axes), found.difference.estimate, found.n, found.n_unscored
            )
        else:
            compared = replace(measure, aggregation=partial(_compared, kind, source.aggregation or fmean))
            yield from _figure(cell, clean, compared, partial(_both_scores, source.metric))


def _figure(
    cell: Cell, clean: Cell, measure: Measure, score: Callable[[Sample, Sample], Any]
) -> Iterator[Figure]:
    scored = [
        replace(own, scores={measure.metric: score(own, other)}) for own, other in pairs_of(cell, clean)
    ]
    return figures_of({"": scored}, measure)


def _both_scores(metric: str, own: Sample, clean: Sample) -> tuple[Any, Any] | None:
    both = own.scores[metric], clean.scores[metric]
    return None if any(score is None for score in both) else both


def _compared(kind: str, aggregation: Any, pairs: list[tuple[Any, Any]]) -> float:
    own, clean = (float(aggregation(list(side))) for side in zip(*pairs, strict=True))
    return own - clean if kind == "difference" else own / clean if clean else math.nan


def _reply_change(own: Sample, clean: Sample) -> float | None:
    """The share of the two replies' words that are not in passages common to both."""
    if own.is_broken or clean.is_broken:
        return None
    first, second = (str(sample.response).split() for sample in (own, clean))
    return 1 - SequenceMatcher(None, first, second, autojunk=False).ratio()
