"""Of the independent components of all states together, the one with the highest kurtosis."""

import numpy as np

from steering_harness.vectors.methods._direction import DirectionMethod, Floats

_MOST_COMPONENTS = 10


class Ica(DirectionMethod):
    needs_many_texts = True
    """It sees no labels, so the positive texts must stand out by themselves."""

    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        from scipy.stats import kurtosis
        from sklearn.decomposition import FastICA

        points = np.vstack([positive, negative])
        count = min(_MOST_COMPONENTS, int(np.linalg.matrix_rank(points - points.mean(axis=0))))
        model = FastICA(count, random_state=seed)
        sources = model.fit_transform(points)
        return np.asarray(model.mixing_[:, np.argmax(kurtosis(sources))])


PLUGIN = Ica()
