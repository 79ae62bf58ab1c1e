"""The analyses that set each condition against the clean one, and report that as a figure."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from statistics import fmean
from typing import Any

from steering_harness.results.metric_spec import MetricSpec, paired_name
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import merged_clusters
from steering_harness.stats.paired import as_tested, least_p, ratio_of_rates
from steering_harness.summary.estimates import MetricEstimate, estimates_of
from steering_harness.summary.pairs import ConditionSamples, cells_of, clean_of, contrast, pairs_of

AGAINST_CLEAN = "difference", "ratio", "reply_change"


def against_clean(
    analysis: Mapping[str, Any], samples: Sequence[Sample], metric_specs: Sequence[MetricSpec]
) -> Iterator[MetricEstimate]:
    name, kind = paired_name(analysis), analysis["analysis"]
    metric_spec = MetricSpec(name, name, is_scale=True)
    source = next((each for each in metric_specs if each.name == analysis.get("metric")), None)
    # Rescoring keeps the figures of a metric that is not a mean as they were.
    if source is None and kind != "reply_change":
        return
    cells = cells_of(samples, source.metric if source else None)
    for cell in cells:
        if (clean := clean_of(cell, cells, or_base=True)) is None:
            continue
        if source is None:
            yield from _figure(cell, clean, metric_spec, _reply_change)
        elif kind == "difference" and source.aggregation is None:
            found = contrast(source, [(1, cell), (-1, clean)])
            yield MetricEstimate(
                metric_spec, cell.arm, dict(cell.axes), found.difference.estimate, found.n, found.n_unscored
            )
        else:
            yield from _of_aggregates(kind, cell, clean, metric_spec, source)


def _of_aggregates(
    kind: str, cell: ConditionSamples, clean: ConditionSamples, metric_spec: MetricSpec, source: MetricSpec
) -> Iterator[MetricEstimate]:
    """A ratio, or a difference in a metric that is no mean."""
    both = partial(_both_scores, source.metric)
    scored = [(own, other) for own, other in pairs_of(cell, clean) if both(own, other)]
    compared = replace(metric_spec, aggregation=partial(_compared, kind, source.aggregation or fmean))
    difference = None if source.aggregation else contrast(source, [(1, cell), (-1, clean)]).difference
    for figure in _figure(cell, clean, compared, both):
        if difference and scored and not source.is_scale:
            (base,) = estimates_of({"": [other for _, other in scored]}, source)
            estimate = replace(
                ratio_of_rates(difference.estimate, base.estimate), stderr=figure.estimate.stderr
            )
        else:
            p = difference.p if difference and scored else least_p(_changed_clusters(source.metric, scored))
            estimate = as_tested(figure.estimate, p or 0.0, null=float(kind == "ratio"))
        yield replace(figure, estimate=estimate)


def _changed_clusters(metric: str, pairs: Sequence[tuple[Sample, Sample]]) -> int:
    changed = (own for own, clean in pairs if own.scores[metric] != clean.scores[metric])
    return len(set(merged_clusters((sample.trial, sample.cluster) for sample in changed)))


def _figure(
    cell: ConditionSamples,
    clean: ConditionSamples,
    metric_spec: MetricSpec,
    score: Callable[[Sample, Sample], Any],
) -> Iterator[MetricEstimate]:
    scored = [
        replace(own, scores={metric_spec.metric: score(own, other)}) for own, other in pairs_of(cell, clean)
    ]
    return estimates_of({"": scored}, metric_spec)


def _both_scores(metric: str, own: Sample, clean: Sample) -> tuple[Any, Any] | None:
    both = own.scores[metric], clean.scores[metric]
    return None if any(score is None for score in both) else both


def _compared(kind: str, aggregation: Any, pairs: list[tuple[Any, Any]]) -> float:
    own, clean = (float(aggregation(list(side))) for side in zip(*pairs, strict=True))
    return own - clean if kind == "difference" else own / clean if clean else math.nan


def _reply_change(own: Sample, clean: Sample) -> float | None:
    """The share of the two answers' words that are not in passages common to both."""
    if not (own.has_answer and clean.has_answer):
        return None
    first, second = (str(sample.answer).split() for sample in (own, clean))
    return 1 - SequenceMatcher(None, first, second, autojunk=False).ratio()
