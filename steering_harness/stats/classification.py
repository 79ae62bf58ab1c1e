"""Confusion matrices and macro-F1."""

import numpy as np
from numpy.typing import NDArray

from steering_harness.stats.intervals import Floats


def confusions(truth: NDArray[np.int64], predicted: NDArray[np.int64], classes: int) -> Floats:
    """[trials, true class, predicted class], with a single 1 for each trial."""
    return np.asarray(np.eye(classes**2)[truth * classes + predicted].reshape(-1, classes, classes))


def macro_f1(counts: Floats) -> Floats:
    """Of [..., true, predicted], over the classes that occur on either side."""
    hits = counts.diagonal(axis1=-2, axis2=-1)
    sizes = counts.sum(axis=-1) + counts.sum(axis=-2)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(2 * hits / sizes, axis=-1) / (sizes > 0).sum(axis=-1))
