"""The axis of a linear discriminant analysis, without shrinkage."""

from steering_harness.vectors.methods._direction import DirectionMethod, Floats, classifier_weights


class Lda(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return classifier_weights(LinearDiscriminantAnalysis(), positive, negative)


PLUGIN = Lda()
