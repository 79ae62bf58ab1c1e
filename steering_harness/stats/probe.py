"""A linear probe."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray


def fitted_probe(states: NDArray[np.float32], labels: NDArray[Any]) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(states, labels)
