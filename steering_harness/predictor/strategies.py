"""Orders in which to try a grid's strengths, which are numbered from the weakest."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from steering_harness.predictor.features import Matrix
from steering_harness.predictor.table import OVER, UNDER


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


def possible_tries(count: int, labels: Sequence[int], most_tries: int) -> Iterator[int]:
    """After tries with these labels: bisection's next place, then those that may follow it, soonest first."""
    futures, seen = deque([tuple(labels)]), set()
    while futures and len(history := futures.popleft()) < most_tries:
        steps = bisection(count)
        place = next(steps)
        for label in history:
            place = steps.send(label)
        # Labels no longer matter once under has met over, so many futures are one.
        if (place, len(history)) not in seen:
            seen.add((place, len(history)))
            futures += (*history, UNDER), (*history, OVER)
            yield place


def ranking(chances: Matrix) -> NDArray[np.int64]:
    """Likeliest first along the last axis, and of equals the weakest."""
    return np.argsort(-chances, axis=-1, kind="stable")
