"""How well the change at the top follows from the vector: by Av + b, by a multiple of v, or by b."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steering_harness.analyses.kinds._geometry import OfInjection, cosines
from steering_harness.results.samples import Sample

if TYPE_CHECKING:
    from steering_harness.analyses.context import AnalysisContext


class AffineFit(OfInjection):
    def collect(self, context: AnalysisContext) -> list[Sample]:
        predictions = {
            "affine": context.predicted_changes,
            "scale": context.scored.injected,
            "shift": context.shared_change,
        }
        actual = context.scored.changes[:, -1]
        return context.scored.scored_by(
            {f"{name}_cosine": cosines(each, actual) for name, each in predictions.items()}
        )


PLUGIN = AffineFit
