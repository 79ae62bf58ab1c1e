"""How much the norms of a task's hidden states vary, at each block."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from steering_harness.analyses.protocol import Analysis
from steering_harness.results.estimates import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import (
    Floats,
)

if TYPE_CHECKING:
    from steering_harness.analyses.context import AnalysisContext

_TOKENS = {"norm_cv_last": slice(-1, None), "norm_cv_all": slice(None), "norm_cv_after_first": slice(1, None)}


class Norms(Analysis):
    output_types = ("hidden_states",)

    def metrics_added(self) -> list[MetricSpec]:
        return [MetricSpec(name=name, aggregation="variation") for name in _TOKENS]

    def collect(self, context: AnalysisContext) -> Iterator[Sample]:
        by_document = [each.astype(np.float64) for each in context.scored.captured("norms")]
        for layer in range(len(by_document[0])):
            parts = {
                name: [_moments(own[layer, tokens]) for own in by_document]
                for name, tokens in _TOKENS.items()
            }
            yield from context.scored.scored_by(parts, read_layer=layer)


def _moments(norms: Floats) -> list[float]:
    return [len(norms), float(norms.sum()), float(norms @ norms)]


PLUGIN = Norms
