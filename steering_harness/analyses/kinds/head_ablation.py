"""Which attention heads above the injection carry its effect."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from steering_harness.analyses.context import AnalysisContext, ConditionTrials
from steering_harness.base.progress import progress_bar
from steering_harness.engine.requests import Head
from steering_harness.results.samples import Sample
from steering_harness.tasks.schema.analyses import HeadAblation


def head_ablation(context: AnalysisContext, spec: HeadAblation) -> Iterator[Sample]:
    """Ablate the heads whose loss, one at a time, lowers the metric most, and as many picked at random."""
    count = context.scored.engine.source.head_count
    heads = [Head(layer, number) for layer in context.scored.layers[1:] for number in range(count)]
    remaining = {}
    with progress_bar("Ranking attention heads", len(heads)) as advance:
        for head in heads:
            scores = [sample.scores[spec.metric] for sample in _without([head], context.fitting, "ranking")]
            remaining[head] = fmean([score for score in scores if score is not None] or [float("inf")])
            advance(1)
    orders = {
        "strongest_heads": sorted(heads, key=remaining.__getitem__),
        "random_heads": random.Random(context.seed).sample(heads, len(heads)),
    }
    for arm, order in orders.items():
        for size in sorted({min(size, len(heads)) for size in spec.counts}):
            yield from _without(order[:size], context.scored, arm)


def _without(heads: Sequence[Head], trials: ConditionTrials, arm: str) -> list[Sample]:
    changed = (replace(trial, ablated_heads=tuple(heads)) for trial in trials.trials)
    samples = trials.run_as(arm, changed, ablated_heads=len(heads))
    for sample in samples:
        sample.reasons["ablated_heads"] = " ".join(f"{layer}.{number}" for layer, number in heads)
    return samples
