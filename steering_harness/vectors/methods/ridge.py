"""The weights of a ridge classifier."""

from steering_harness.vectors.methods._direction import DirectionMethod, Floats, classifier_weights


class Ridge(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        from sklearn.linear_model import RidgeClassifier

        return classifier_weights(RidgeClassifier(alpha=1), positive, negative)


PLUGIN = Ridge()
