"""Picks a layer or strength from one task's samples, for other tasks to be scored at."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from steering_harness.results.degradation import extra_incoherence, is_incoherent
from steering_harness.results.pairs import cells_of, clean_of, pairs_of
from steering_harness.results.samples import Sample


def choose(rule: Mapping[str, Any], samples: Sequence[Sample]) -> dict[str, Any]:
    """`chosen` is None if every candidate degrades the text: the guard is never dropped."""
    axis, metric = rule["axis"], rule["metric"]
    cells = cells_of(samples, metric)
    # With an adapter, all scales then share the choice that the lowest makes, and so stay comparable.
    weights = min(cell.axes["adapter_scale"] or 0 for cell in cells)
    candidates = []
    for cell in cells:
        if (
            cell.arm == "steered"
            and (cell.axes["adapter_scale"] or 0) == weights
            and (clean := clean_of(cell, cells))
        ):
            # Gibberish must not pass for a low score, so it keeps the clean reply's.
            scores = [
                (other if is_incoherent(own) else own).scores[metric] for own, other in pairs_of(cell, clean)
            ]
            scored = [score for score in scores if score is not None]
            extra = extra_incoherence(cell, clean)
            passes = bool(scored) and extra <= rule["max_incoherent"] + 1e-9
            value = fmean(scored) if scored else None
            candidates.append(
                {
                    axis: cell.axes[axis],
                    "value": value,
                    "n": len(scored),
                    "extra_incoherent": extra,
                    "passes": passes,
                }
            )
    sign = 1 if rule["pick"] == "lowest" else -1
    passing = [each for each in candidates if each["passes"]]
    best = min(passing, key=lambda each: (sign * each["value"], each["extra_incoherent"]), default=None)
    return {**rule, "chosen": best and best[axis], "candidates": candidates}
