"""Each condition against the clean one, on the same documents."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import partial
from statistics import fmean
from typing import Any

from steering_harness.results.figures import Figure, figures_of
from steering_harness.results.measure import Measure, paired_name
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import Estimate, mean_estimate

PAIRED = "difference", "ratio", "reply_change"


def paired(
    analysis: Mapping[str, Any], samples: Sequence[Sample], measures: Sequence[Measure]
) -> Iterator[Figure]:
    name, kind, metric = paired_name(analysis), analysis["analysis"], analysis.get("metric")
    measure = Measure(name, name, is_scale=True)
    if kind == "reply_change":
        scores: list[tuple[Sample, Any]] = [
            (own, _reply_change(own, clean)) for own, clean in _pairs(samples)
        ]
        yield from figures_of({"": [replace(own, scores={name: score}) for own, score in scores]}, measure)
        return
    # Rescoring has only its judges' measures, and keeps the other figures as they were.
    for source in (each for each in measures if each.name == metric):
        pairs = [
            (own, (own.scores[source.metric], clean.scores[source.metric]))
            for own, clean in _pairs(samples)
            if source.metric in own.scores
        ]
        if kind == "difference" and source.aggregation is None:
            scores = [(own, None if None in both else both[0] - both[1]) for own, both in pairs]
        else:
            measure = replace(measure, aggregation=partial(_compared, kind, source.aggregation or fmean))
            scores = [(own, None if None in both else both) for own, both in pairs]
        figures = figures_of({"": [replace(own, scores={name: score}) for own, score in scores]}, measure)
        is_rate = (
            kind == "difference"
            and not source.is_scale
            and all(value in (0, 1, None) for _, both in pairs for value in both)
        )
        yield from map(partial(_never_certain, pairs), figures) if is_rate else figures


def _pairs(samples: Sequence[Sample]) -> Iterator[tuple[Sample, Sample]]:
    """Steering is set against none on the same weights, and an unsteered adapter against its base model."""
    clean: dict[float | None, dict[tuple[int, int], Sample]] = defaultdict(dict)
    for sample in samples:
        if sample.arm == "clean":
            clean[sample.axes["adapter_scale"]][sample.doc_id, sample.repeat] = sample
    for sample in samples:
        reference = clean[0 if sample.arm == "clean" else sample.axes["adapter_scale"]].get(
            (sample.doc_id, sample.repeat)
        )
        if reference is not None and reference is not sample:
            yield sample, reference


def _compared(kind: str, aggregation: Any, pairs: list[tuple[Any, Any]]) -> float:
    own, clean = (float(aggregation(list(side))) for side in zip(*pairs, strict=True))
    return own - clean if kind == "difference" else own / clean if clean else math.nan


def _never_certain(pairs: Sequence[tuple[Sample, Any]], figure: Figure) -> Figure:
    """Where all pairs of outcomes differ alike, the interval allows for the other pairs that were missed."""
    estimate = figure.estimate
    if estimate.value is None or estimate.stderr:
        return figure
    clusters = list(
        {
            own.cluster
            for own, both in pairs
            if None not in both and (own.arm, own.axes) == (figure.arm, figure.axes)
        }
    )
    missed = mean_estimate([0.0] * len(clusters), clusters, is_rate=True).high or 0.0
    low, high = (estimate.value + missed * (end - estimate.value) for end in (-1, 1))
    return replace(figure, estimate=Estimate(estimate.value, estimate.stderr, low, high))


def _reply_change(own: Sample, clean: Sample) -> float | None:
    """The share of the two replies' words that are not in passages common to both."""
    if own.is_broken or clean.is_broken:
        return None
    return (
        1
        - SequenceMatcher(
            None, str(own.response).split(), str(clean.response).split(), autojunk=False
        ).ratio()
    )
