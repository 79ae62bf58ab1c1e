"""Whether a linear probe reads each document's target from its last prompt token, at each block."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from steering_harness.analyses.protocol import Analysis
from steering_harness.base.errors import InputError
from steering_harness.results.estimates import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.stats.probe import fitted_probe
from steering_harness.tasks.task import Task

if TYPE_CHECKING:
    from steering_harness.analyses.context import AnalysisContext

_PROBES = "probe_raw", "probe_unit", "probe_norm"


class Probes(Analysis):
    output_types = ("hidden_states",)
    needs_fitting = True

    def metrics_added(self) -> list[MetricSpec]:
        return [MetricSpec(name=name) for name in _PROBES]

    def check(self, task: Task, metrics: Sequence[str]) -> None:
        super().check(task, metrics)
        if task.spec.doc_to_target is None:
            raise InputError("needs doc_to_target")

    def collect(self, context: AnalysisContext) -> Iterator[Sample]:
        sides = context.fitting, context.scored
        fit_states, states = (np.stack(side.captured("last"), axis=1) for side in sides)
        fit_labels, labels = (
            np.array([str(trial.prompt.targets) for trial in side.trials]) for side in sides
        )
        if len(set(fit_labels)) < 2:
            raise InputError("the fitting documents all have one target")
        for layer in range(len(states)):
            scores = {}
            for name, fit_view, view in zip(
                _PROBES, _views(fit_states[layer]), _views(states[layer]), strict=True
            ):
                scores[name] = (fitted_probe(fit_view, fit_labels).predict(view) == labels).astype(np.float64)
            yield from context.scored.scored_by(scores, read_layer=layer)


def _views(states: NDArray[np.float32]) -> tuple[NDArray[np.float32], ...]:
    lengths = np.linalg.norm(states, axis=1, keepdims=True)
    return states, states / np.maximum(lengths, 1e-30), lengths


PLUGIN = Probes
