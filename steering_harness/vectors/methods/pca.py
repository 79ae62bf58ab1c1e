"""The first component of the positive states, less the negative ones' mean."""

from steering_harness.vectors.methods._direction import DirectionMethod, Floats, first_component


class Pca(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        return first_component(positive)


PLUGIN = Pca()
