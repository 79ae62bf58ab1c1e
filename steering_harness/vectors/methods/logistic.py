"""The weights of a logistic regression."""

from steering_harness.vectors.methods._direction import DirectionMethod, Floats, classifier_weights


class Logistic(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        from sklearn.linear_model import LogisticRegression

        return classifier_weights(LogisticRegression(C=1, max_iter=1000), positive, negative)


PLUGIN = Logistic()
