"""Picks a layer or strength from one task's samples, for other tasks to be scored at."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from steering_harness.results.samples import Sample
from steering_harness.summary.degradation import (
    coherent_change,
    incoherent_share,
    is_degraded,
)
from steering_harness.summary.pairs import cells_of, clean_of, pairs_of


def choose(rule: Mapping[str, Any], samples: Sequence[Sample]) -> dict[str, Any]:
    """`chosen` is None if every candidate degrades the text: the guard is never dropped."""
    axis, metric = rule["axis"], rule["metric"]
    cells = cells_of(samples, metric)
    # With an adapter, all scales then share the choice that the lowest makes, and so stay comparable.
    weights = min(cell.axes["adapter_scale"] or 0 for cell in cells if cell.arm == "steered")
    candidates = []
    for cell in cells:
        if (
            cell.arm == "steered"
            and (cell.axes["adapter_scale"] or 0) == weights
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
            passes = bool(scores) and not is_degraded(cell, clean, rule["max_incoherent"])
            figures = {
                "value": fmean(score for _, score in scores) if scores else None,
                "n": len({trial for trial, _ in scores}),
                "incoherent": incoherent_share(cell),
            }
            candidates.append({axis: cell.axes[axis], **figures, "passes": passes})
    sign = 1 if rule["pick"] == "lowest" else -1
    passing = [each for each in candidates if each["passes"]]
    best = min(passing, key=lambda each: (sign * each["value"], each["incoherent"]), default=None)
    return {**rule, "chosen": best and best[axis], "candidates": candidates}
