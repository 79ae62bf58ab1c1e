"""The weights of a linear support vector machine."""

from steering_harness.vectors.methods._direction import DirectionMethod, Floats, classifier_weights


class LinearSvm(DirectionMethod):
    def direction(self, positive: Floats, negative: Floats, seed: int) -> Floats:
        from sklearn.svm import SVC

        return classifier_weights(SVC(C=1, kernel="linear"), positive, negative)


PLUGIN = LinearSvm()
