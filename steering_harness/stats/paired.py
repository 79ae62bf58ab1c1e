"""Paired differences: their intervals and tests, and Holm's correction for many of them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, ndtr, stdtr, stdtrit

from steering_harness.stats.intervals import Estimate, Floats, cluster_error, numbered, wilson

RESAMPLES = 5000
_CELLS_AT_ONCE = 100_000
_MANY_CLUSTERS, _FEW_KINDS = 500, 50
_ENOUGH_CHANGES = 10


@dataclass(frozen=True)
class Difference:
    estimate: Estimate
    p: float | None = None
    test: str | None = None
    up: int = 0
    down: int = 0
    clusters: int = 0


def paired_difference(
    changes: Sequence[float], clusters: Sequence[Hashable], of_outcomes: bool
) -> Difference:
    """The mean of each pair's change. `of_outcomes` says that the two sides are 0 or 1, or shares of such."""
    if not len(changes):
        return Difference(Estimate())
    values, cluster = np.array(changes, dtype=np.float64), numbered(clusters)
    sums, sizes = np.bincount(cluster, values).astype(np.float64), np.bincount(cluster).astype(np.float64)
    mean, up, down = float(values.mean()), int((values > 0).sum()), int((values < 0).sum())
    stderr, freedom = cluster_error(values, cluster) if len(sums) > 1 else (None, 0.0)
    low, high = _bootstrap_interval(sums, sizes, freedom) if len(sums) > 1 else (None, None)

    if of_outcomes and min(np.count_nonzero(sums), np.count_nonzero(np.abs(sums) != sizes)) < _ENOUGH_CHANGES:
        # Resampling cannot bring up a kind of pair that the sample missed, so Wilson's limits widen it.
        rises, falls = (float(np.maximum(sign * values, 0).mean()) for sign in (1, -1))
        limits = [end - falls for end in wilson(rises, len(sums))] + [
            rises - end for end in wilson(falls, len(sums))
        ]
        limits += [end for end in (low, high) if end is not None]
        low, high = min(limits), max(limits)
    estimate = Estimate(mean, stderr, low, high)
    if of_outcomes and len(sums) == len(values) and np.isin(values, (-1, 0, 1)).all():
        return Difference(estimate, mcnemar(up, down), "mcnemar", up, down, len(sums))
    p = 1.0 if stderr is None else t_test(mean, stderr, freedom)
    # No test can say more than that every cluster moved the same way.
    return Difference(
        estimate, min(1.0, max(p, 2.0 ** (1 - int(np.count_nonzero(sums))))), "t", up, down, len(sums)
    )


def _bootstrap_interval(sums: Floats, sizes: Floats, freedom: float) -> tuple[float, float]:
    """Hesterberg's expanded percentiles: the plain ones are too narrow when clusters are few."""
    count, means = len(sums), _resampled_means(sums, sizes)
    tail = ndtr(stdtrit(freedom, 0.025) * math.sqrt(count / (count - 1)))
    low, high = np.quantile(means, [tail, 1 - tail]).tolist()
    return low, high


def _resampled_means(sums: Floats, sizes: Floats) -> Floats:
    count, random = len(sums), np.random.default_rng(0)
    if count > _MANY_CLUSTERS:
        kinds, members = np.unique(np.column_stack([sums, sizes]), axis=0, return_counts=True)
        if len(kinds) < _FEW_KINDS:
            # It is enough to draw how often each kind of cluster comes up.
            totals = random.multinomial(count, members / count, RESAMPLES) @ kinds
            return np.asarray(totals[:, 0] / totals[:, 1])
    step, are_equal = max(1, _CELLS_AT_ONCE // count), np.ptp(sizes) == 0
    picks = (
        random.integers(count, size=(min(step, RESAMPLES - done), count))
        for done in range(0, RESAMPLES, step)
    )
    return np.concatenate(
        [sums.take(each).sum(1) / (sizes.sum() if are_equal else sizes.take(each).sum(1)) for each in picks]
    )


def mcnemar(up: int, down: int) -> float:
    """The exact two-sided test, from the two counts of discordant pairs."""
    return min(1.0, 2 * float(bdtr(min(up, down), up + down, 0.5))) if up + down else 1.0


def t_test(difference: float, stderr: float, freedom: float) -> float:
    if stderr == 0:
        return float(difference == 0)
    return 2 * float(stdtr(freedom, -abs(difference) / stderr))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """A test that could not be made does not count."""
    made = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, index) in enumerate(made):
        adjusted[index] = highest = max(highest, min(1.0, (len(made) - rank) * p))
    return adjusted
