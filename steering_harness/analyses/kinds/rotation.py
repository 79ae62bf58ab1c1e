"""At each block, the cosine between the change and the direction that changes share at the top."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from steering_harness.analyses.kinds._geometry import OfInjection, cosines
from steering_harness.results.samples import Sample

if TYPE_CHECKING:
    from steering_harness.analyses.context import AnalysisContext


class Rotation(OfInjection):
    def collect(self, context: AnalysisContext) -> Iterator[Sample]:
        for index, layer in enumerate(context.scored.layers):
            values = cosines(context.scored.changes[:, index], context.shared_change)
            yield from context.scored.scored_by({"cosine_to_direction": values}, read_layer=layer)


PLUGIN = Rotation
