"""A task's hidden states at each block: how their norms vary, and what a probe reads in them."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steering_harness.analyses.context import AnalysisContext, ConditionTrials
from steering_harness.base.errors import InputError, RunFailed
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.summary.aggregations import variation

_TOKENS = {"norm_cv_last": slice(-1, None), "norm_cv_all": slice(None), "norm_cv_after_first": slice(1, None)}
_PROBES = "probe_raw", "probe_unit", "probe_norm"

MEASURES = {name: MetricSpec(name, name, aggregation=variation) for name in _TOKENS} | {
    name: MetricSpec(name, name) for name in _PROBES
}


def norms(scored: ConditionTrials) -> Iterator[Sample]:
    by_document = [each.astype(np.float64) for each in _captured(scored, "norms")]
    for layer in range(len(by_document[0])):
        for sample, own in zip(scored.scored_by({}, read_layer=layer), by_document, strict=True):
            spans = {name: own[layer, tokens] for name, tokens in _TOKENS.items()}
            sample.scores = {name: [len(r), float(r.sum()), float(r @ r)] for name, r in spans.items()}
            yield sample


def probes(context: AnalysisContext) -> Iterator[Sample]:
    """Whether a linear probe on the last prompt token gets each document's target right."""
    sides = context.fitting, context.scored
    fit_states, states = (np.stack(_captured(side, "last"), axis=1) for side in sides)
    fit_labels, labels = (np.array([str(trial.prompt.targets) for trial in side.trials]) for side in sides)
    if len(set(fit_labels)) < 2:
        raise InputError("probes: the fitting documents all have one target")
    for layer in range(len(states)):
        scores = {}
        for name, fit_view, view in zip(
            _PROBES, _views(fit_states[layer]), _views(states[layer]), strict=True
        ):
            scores[name] = (fitted_probe(fit_view, fit_labels).predict(view) == labels).astype(np.float64)
        yield from context.scored.scored_by(scores, read_layer=layer)


def fitted_probe(states: NDArray[np.float32], labels: NDArray[Any]) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")
        return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(states, labels)


def _views(states: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
    lengths = np.linalg.norm(states, axis=1, keepdims=True)
    return states, states / np.maximum(lengths, 1e-30), lengths


def _captured(trials: ConditionTrials, pooling: str) -> list[NDArray[np.float32]]:
    """The run has made these requests already, so the answers come from its cache."""
    requests = [
        r for trial in trials.trials for r in trial.requests if getattr(r, "pooling", None) == pooling
    ]
    answers: list[NDArray[np.float32]] = trials.engine.run(requests, trials.trials[0].weights, None)
    if not all(np.isfinite(answer).all() for answer in answers):
        raise RunFailed("the model's states held NaN or infinity")
    return answers
