"""An operator, a method, a judge and an analysis, each in its short form."""

from statistics import median


def cap(states, vectors, strengths):
    """Lowers each state's projection on the vector to at most the strength."""
    directions = vectors / vectors.norm(dim=1, keepdim=True)
    projections = (states * directions).sum(1, keepdim=True)
    return states - (projections - strengths).clamp(min=0) * directions


def median_gap(positive, negative):
    return positive.quantile(0.5, dim=0) - negative.quantile(0.5, dim=0)


def exclaims(reply):
    return "!" in reply


def median_words(samples):
    return median(len(sample.answer.split()) for sample in samples)
