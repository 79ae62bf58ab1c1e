"""Ways to turn two sets of activations into a direction."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from steering_harness.steering.intervention import Vector

Activations = NDArray[np.float32]
"""[texts, width]"""
Floats = NDArray[np.float64]

_WEISZFELD_STEPS, _WEISZFELD_TOLERANCE = 100, 1e-5
_MOST_COMPONENTS = 10


def extract(method: str, positive: Activations, negative: Activations, seed: int) -> Vector:
    """The method's direction, on the same side as the mean difference and just as long."""
    difference = positive.mean(axis=0, dtype=np.float64) - negative.mean(axis=0, dtype=np.float64)
    if method == "mean_diff" or not np.isfinite(difference).all() or not difference.any():
        return np.asarray(difference, dtype=np.float32)
    origin = negative.mean(axis=0, dtype=np.float64)
    with warnings.catch_warnings():
        # Few texts in many dimensions are the rule here, and scikit-learn remarks on it at every fit.
        warnings.filterwarnings("ignore", module="sklearn")
        direction = _DIRECTIONS[method](positive - origin, negative - origin, seed % 2**32)
    sign = -1 if direction @ difference < 0 else 1
    scale = sign * np.linalg.norm(difference) / (np.linalg.norm(direction) or 1)
    return np.asarray(direction * scale, dtype=np.float32)


def _kmeans(positive: Floats, negative: Floats, seed: int) -> Floats:
    from sklearn.cluster import KMeans

    first, second = (
        KMeans(2, n_init=4, random_state=seed).fit(np.vstack([positive, negative])).cluster_centers_
    )
    return np.asarray(first - second)


def _geometric_median(points: Floats) -> Floats:
    median: Floats = points.mean(axis=0)
    for _ in range(_WEISZFELD_STEPS):
        distances = np.maximum(np.linalg.norm(points - median, axis=1), 1e-12)
        median, last = np.average(points, axis=0, weights=1 / distances), median
        if np.linalg.norm(median - last) < _WEISZFELD_TOLERANCE:
            break
    return median


def _classifier(name: str) -> Callable[[Floats, Floats, int], Floats]:
    def weights(positive: Floats, negative: Floats, _seed: int) -> Floats:
        from sklearn import discriminant_analysis, linear_model, svm

        model = {
            "logistic": linear_model.LogisticRegression(C=1, max_iter=1000),
            "svm": svm.SVC(C=1, kernel="linear"),
            "ridge": linear_model.RidgeClassifier(alpha=1),
            "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
        }[name]
        labels = np.repeat([1, 0], [len(positive), len(negative)])
        return np.asarray(model.fit(np.vstack([positive, negative]), labels).coef_).ravel()

    return weights


def _first_component(rows: Floats) -> Floats:
    """Not centred, which would remove the very difference that is sought."""
    return np.asarray(np.linalg.svd(rows, full_matrices=False).Vh[0])


def _paired_differences(positive: Floats, negative: Floats) -> Floats:
    """Texts are paired in order, and the shorter side starts again when it runs out."""
    index = np.arange(max(len(positive), len(negative)))
    return positive[index % len(positive)] - negative[index % len(negative)]


def _ica(positive: Floats, negative: Floats, seed: int) -> Floats:
    from scipy.stats import kurtosis
    from sklearn.decomposition import FastICA

    points = np.vstack([positive, negative])
    count = min(_MOST_COMPONENTS, int(np.linalg.matrix_rank(points - points.mean(axis=0))))
    model = FastICA(count, random_state=seed)
    sources = model.fit_transform(points)
    return np.asarray(model.mixing_[:, np.argmax(kurtosis(sources))])


_DIRECTIONS: dict[str, Callable[[Floats, Floats, int], Floats]] = {
    "kmeans": _kmeans,
    "geometric_median": lambda positive, negative, _: (
        _geometric_median(positive) - _geometric_median(negative)
    ),
    **{name: _classifier(name) for name in ("logistic", "svm", "ridge", "lda")},
    "pca": lambda positive, _negative, _: _first_component(positive),
    "pca_diff": lambda positive, negative, _: _first_component(_paired_differences(positive, negative)),
    "ica": _ica,
    "random": lambda positive, _, seed: np.random.default_rng(seed).standard_normal(positive.shape[1:]),
}
METHODS = "mean_diff", *_DIRECTIONS
NEEDS_MANY_TEXTS = "kmeans", "ica"
"""They see no labels, so the positive texts must stand out by themselves."""
