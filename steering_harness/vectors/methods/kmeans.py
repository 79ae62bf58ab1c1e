"""The difference of the two centres that k-means finds in all states together."""

import numpy as np

from steering_harness.vectors.methods._direction import DirectionMethod, Floats


class TwoMeans(DirectionMethod):
    needs_many_texts = True
    """It sees no labels, so the positive texts must stand out by themselves."""

    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        from sklearn.cluster import KMeans

        model = KMeans(2, n_init=4, random_state=seed)
        first, second = model.fit(np.vstack([positive, negative])).cluster_centers_
        return np.asarray(first - second)


PLUGIN = TwoMeans()
