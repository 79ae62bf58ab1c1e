"""Picks a layer or strength from one task's samples, for other tasks to be scored at."""

from collections.abc import Sequence
from statistics import fmean

from steering_harness.results.findings import (
    Candidate,
    Selection,
)
from steering_harness.results.rules import Select
from steering_harness.results.samples import Sample
from steering_harness.summary.degradation import (
    coherent_change,
    incoherent_share,
    is_degraded,
)
from steering_harness.summary.pairs import by_condition, clean_of, pairs_of


def choose(rule: Select, samples: Sequence[Sample], for_tasks: list[str]) -> Selection:
    """Nothing is chosen if every candidate degrades the text: the guard is never dropped."""
    metric = rule.metric
    cells = by_condition(samples, metric)
    # With an adapter, all scales then share the choice that the lowest makes, and so stay comparable.
    lowest_scale = min(cell.axes.adapter_scale or 0 for cell in cells if cell.arm == "steered")
    candidates = []
    for cell in cells:
        if (
            cell.arm == "steered"
            and (cell.axes.adapter_scale or 0) == lowest_scale
            and (clean := clean_of(cell, cells))
        ):
            changes = (
                (own.trial, other.scores[metric], coherent_change(metric, own, other))
                for own, other in pairs_of(cell, clean)
            )
            scores = [
                (trial, before + change)
                for trial, before, change in changes
                if before is not None and change is not None
            ]
            passes = bool(scores) and not is_degraded(cell, clean, rule.max_incoherent)
            candidate = Candidate(
                value=fmean(score for _, score in scores) if scores else None,
                n=len({trial for trial, _ in scores}),
                incoherent=incoherent_share(cell),
                passes=passes,
            )
            candidates.append(candidate.changed(**{rule.axis: cell.axes[rule.axis]}))
    sign = 1 if rule.pick == "lowest" else -1
    passing = [each for each in candidates if each.passes]
    best = min(passing, key=lambda each: (sign * (each.value or 0), each.incoherent), default=None)
    chosen = best.setting if best else None
    return Selection(**rule.model_dump(), chosen=chosen, candidates=candidates, for_tasks=for_tasks)
