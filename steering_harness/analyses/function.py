"""The short form of an analysis: a function from one condition's samples to a number, or to named numbers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

from steering_harness.analyses.protocol import Analysis
from steering_harness.base.errors import InputError
from steering_harness.results.estimates import MetricEstimate
from steering_harness.results.samples import Sample
from steering_harness.stats.estimate import Estimate
from steering_harness.stats.intervals import (
    bootstrap_estimate,
    merged_clusters,
)
from steering_harness.summary.estimates import RESAMPLES, metric_estimate
from steering_harness.summary.pairs import by_condition
from steering_harness.summary.statistic import Statistic


class FunctionAnalysis(Analysis):
    """The interval comes from calling it again on resampled clusters."""

    output_types = (*Analysis.output_types, "hidden_states")

    function: Callable[..., Any]
    name: str
    options: dict[str, Any]

    def summarise(
        self, samples: Sequence[Sample], statistics: Sequence[Statistic]
    ) -> Iterator[MetricEstimate]:
        for cell in by_condition(sample for sample in samples if sample.is_answered or sample.states):
            # A sample with no score at all is counted, and is not the function's to deal with.
            scored = [each for each in cell.samples if not each.is_unscored]
            clusters = merged_clusters((sample.trial, sample.cluster) for sample in scored)
            counts = (
                len({each.trial for each in scored}),
                len({each.trial for each in cell.samples if each.is_unscored}),
            )
            for name, value in self._values(scored).items() if scored else ():
                if value is not None and not math.isfinite(value):
                    raise InputError(f"it gave {value} for {name}. Return None where there is no value")
                estimate = bootstrap_estimate(scored, clusters, partial(self._value, name), RESAMPLES)
                # Resampling repeats samples, which misleads a measure such as the share of distinct replies.
                if _misses_its_value(estimate):
                    estimate = Estimate(estimate.value)
                yield metric_estimate(name, cell.arm, cell.axes, estimate, *counts)

    def _values(self, samples: Sequence[Sample]) -> dict[str, float | None]:
        given = self.function(list(samples), **self.options)
        named = {
            name: value.tolist() if hasattr(value, "tolist") else value
            for name, value in (given if isinstance(given, Mapping) else {self.name: given}).items()
        }
        for name, value in named.items():
            if not isinstance(name, str) or not (value is None or isinstance(value, Real)):
                raise InputError(f"it must return a number, None, or names with those, not {given!r:.80}")
        return {name: None if value is None else float(value) for name, value in named.items()}

    def _value(self, name: str, samples: list[Sample]) -> float:
        """A resample on which it fails or has no value leaves the interval unknown."""
        try:
            value = self._values(samples).get(name)
        except Exception:
            value = None
        return math.nan if value is None else value


def _misses_its_value(estimate: Estimate) -> bool:
    value, low, high = estimate.value, estimate.low, estimate.high
    return value is not None and low is not None and high is not None and not low <= value <= high
