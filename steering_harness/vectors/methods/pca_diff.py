"""The first component of the differences between paired states."""

import numpy as np

from steering_harness.vectors.methods._direction import DirectionMethod, Floats, first_component


class PcaDiff(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        """Texts are paired in order, and the shorter side starts again when it runs out."""
        index = np.arange(max(len(positive), len(negative)))
        return first_component(positive[index % len(positive)] - negative[index % len(negative)])


PLUGIN = PcaDiff()
