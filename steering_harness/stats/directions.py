"""Whether a direction's effect stands out from those of random directions, which differ among themselves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from steering_harness.stats.estimate import Estimate
from steering_harness.stats.paired import Difference, as_tested, least_p, t_test


@dataclass(frozen=True)
class RandomEffects:
    count: int
    mean: float
    spread: float | None
    """The standard deviation of the directions' true effects, if each has trials enough to tell."""
    excess: Difference
    """The real direction's effect less their mean. Its error includes a single direction's variance."""


def against_random(real: Estimate, clusters: int, changes: Sequence[Sequence[float]]) -> RandomEffects | None:
    """`changes` holds each random direction's changes from clean, on all the documents or on some of them.

    If the real direction is just another one, its effect is one more draw from theirs.
    """
    if len(changes) < 2 or real.value is None or real.stderr is None:
        return None
    means, count = np.array([np.mean(each) for each in changes]), len(changes)
    observed, excess = float(means.var(ddof=1)), real.value - float(means.mean())
    spread, variance = None, observed
    if all(len(each) > 1 for each in changes):
        # A direction that meets only some documents also varies by which it meets. That part is taken out,
        # but for one standard error of the estimate, since few directions say little about their variance.
        chance = np.mean([np.var(each, ddof=1) * max(0, 1 / len(each) - 1 / clusters) for each in changes])
        spread = math.sqrt(max(0.0, observed - float(chance)))
        variance = min(observed, spread**2 + observed * math.sqrt(2 / (count - 1)))
    stderr, freedom = math.sqrt(variance + observed / count + real.stderr**2), min(count, clusters) - 1
    half = float(stdtrit(freedom, 0.975)) * stderr
    # With no variance at all, t would claim certainty.
    p = max(t_test(excess, stderr, freedom), least_p(max(count, clusters)))
    # It is no surer than the real effect alone, whose limits allow for few or equal changes.
    own = [limit - real.value for limit in (real.low, real.high) if limit is not None]
    reach = [-half, half, *own]
    limits = (excess + min(reach), excess + max(reach)) if any(reach) else (None, None)
    estimate = as_tested(Estimate(excess, stderr, *limits), p)
    return RandomEffects(count, float(means.mean()), spread, Difference(estimate, p, "directions"))
