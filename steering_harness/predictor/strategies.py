"""Orders in which to try a grid's strengths, which are numbered from the weakest."""

from collections.abc import Generator

import numpy as np
from numpy.typing import NDArray

from steering_harness.predictor.features import Matrix
from steering_harness.predictor.table import UNDER


def bisection(count: int) -> Generator[int, int, None]:
    """Send it each try's label. Once under meets over, it tries the rest outwards from there."""
    low, high, untried = 0, count, set(range(count))
    while low < high:
        untried.remove(middle := (low + high) // 2)
        if (yield middle) == UNDER:
            low = middle + 1
        else:
            high = middle
    for place in sorted(untried, key=lambda place: (abs(place - low + 0.5), place)):  # noqa: UP028
        yield place


def ranking(chances: Matrix) -> NDArray[np.int64]:
    """Likeliest first along the last axis, and of equals the weakest."""
    return np.argsort(-chances, axis=-1, kind="stable")
