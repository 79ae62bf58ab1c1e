"""From the geometry of a reply's first tokens to the predictor's features, in the study's column order."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steering_harness.results.traces import Trace

Matrix = NDArray[np.float32]

FAMILIES = {
    **dict.fromkeys(("distance", "cosine", "alignment", "projection"), "geometry"),
    **dict.fromkeys(("distance_ratio", "cosine_change", "alignment_change"), "dynamics"),
    **dict.fromkeys(("vector_norm", "strength"), "condition"),
}
_SUMMARIES: dict[str, Callable[..., Matrix]] = {
    "mean": np.nanmean,
    "std": np.nanstd,
    "max": np.nanmax,
    "min": np.nanmin,
}
_SMALLEST_DISTANCE = 1e-8


class FeatureColumn(NamedTuple):
    measure: str
    token: int | None = None
    layer: int | None = None
    summary: str | None = None
    """Over the tokens or layers that are None."""

    @property
    def name(self) -> str:
        places = [f"{axis}{at}" for axis, at in (("t", self.token), ("l", self.layer)) if at is not None]
        return "_".join([self.measure, *places, *filter(None, [self.summary])])


def columns(tokens: Sequence[int], layers: Sequence[int]) -> list[FeatureColumn]:
    nothing = np.zeros((0, 4, len(tokens), len(layers)), dtype=np.float32)
    return [column for column, _ in _features(nothing, np.zeros((0, 2), dtype=np.float32), tokens, layers)]


def features_of(traces: Sequence[Trace], tokens: Sequence[int], layers: Sequence[int]) -> Matrix:
    """[trials, columns]. NaN marks what is missing, such as the tokens after a reply's end."""
    geometry = np.stack([trace.geometry for trace in traces])
    conditions = np.array([[trace.vector_norm, trace.strength] for trace in traces], dtype=np.float32)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        known = np.where(np.isfinite(geometry), geometry, np.nan)
        table = np.column_stack([values for _, values in _features(known, conditions, tokens, layers)])
    return np.where(np.isfinite(table), table, np.nan).astype(np.float32)


def _features(
    geometry: Matrix, conditions: Matrix, tokens: Sequence[int], layers: Sequence[int]
) -> Iterator[tuple[FeatureColumn, Matrix]]:
    distance, cosine, alignment, projection = geometry.transpose(1, 0, 2, 3)
    # At the steered block, the two states are the same, so their difference has no direction.
    alignment, above, later = alignment[:, :, 1:], layers[1:], tokens[1:]
    first = np.where(distance[:, :1] < _SMALLEST_DISTANCE, np.inf, distance[:, :1])
    yield from _cells_and_summaries("distance", distance, tokens, layers)
    yield from _cells_and_summaries("cosine", cosine, tokens, layers)
    yield from _cells_and_summaries("alignment", alignment, tokens, above)
    yield from _cells_and_summaries("projection", projection, tokens, layers)
    yield from _cells_and_summaries("distance_ratio", distance[:, 1:] / first, later, layers)
    yield from _cells_and_summaries("cosine_change", cosine[:, 1:] - cosine[:, :1], later, layers)
    yield from _cells_and_summaries("alignment_change", alignment[:, 1:] - alignment[:, :1], later, above)
    yield FeatureColumn("vector_norm"), conditions[:, 0]
    yield FeatureColumn("strength"), conditions[:, 1]


def _cells_and_summaries(
    measure: str, values: Matrix, tokens: Sequence[int], layers: Sequence[int]
) -> Iterator[tuple[FeatureColumn, Matrix]]:
    for row, token in enumerate(tokens):
        for place, layer in enumerate(layers):
            yield FeatureColumn(measure, token, layer), values[:, row, place]
    for name, summary in _SUMMARIES.items():
        yield FeatureColumn(measure, summary=name), summary(values, axis=(1, 2))
    partial = list(_SUMMARIES.items())[:3]
    for row, token in enumerate(tokens):
        for name, summary in partial:
            yield FeatureColumn(measure, token=token, summary=name), summary(values[:, row], axis=1)
    for place, layer in enumerate(layers):
        for name, summary in partial:
            yield FeatureColumn(measure, layer=layer, summary=name), summary(values[:, :, place], axis=1)
