"""What the analyses share that set each condition against the clean one."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar

from steering_harness.analyses.protocol import Analysis
from steering_harness.results.estimates import MetricEstimate, with_suffix
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import (
    merged_clusters,
)
from steering_harness.stats.paired import least_p
from steering_harness.summary.estimates import estimates_of
from steering_harness.summary.pairs import ConditionSamples, by_condition, clean_of, pairs_of
from steering_harness.summary.statistic import Statistic


class AgainstClean(Analysis):
    """Gives `METRIC_SUFFIX`. It can compare metrics that are no mean."""

    needs_clean = True
    needs_numbers = False
    suffix: ClassVar[str]

    metric: str

    def metrics_read(self) -> list[str]:
        return [self.metric]

    def figure_names(self) -> list[str]:
        return [with_suffix(self.metric, self.suffix)]

    def summarise(
        self, samples: Sequence[Sample], statistics: Sequence[Statistic]
    ) -> Iterator[MetricEstimate]:
        for source in (each for each in statistics if each.name == self.metric):
            for cell, clean in beside_clean(samples, source.metric):
                yield from self.compared(cell, clean, source)

    @abstractmethod
    def compared(
        self, cell: ConditionSamples, clean: ConditionSamples, source: Statistic
    ) -> Iterable[MetricEstimate]: ...

    def of_aggregates(
        self,
        cell: ConditionSamples,
        clean: ConditionSamples,
        source: Statistic,
        compare: Callable[[float, float], float],
    ) -> Iterator[MetricEstimate]:
        """Of each side's figure on the documents that both have scored, with a bootstrap interval."""

        def both(own: Sample, other: Sample) -> tuple[Any, Any] | None:
            scores = own.scores[source.metric], other.scores[source.metric]
            return None if any(score is None for score in scores) else scores

        def aggregation(pairs: list[tuple[Any, Any]]) -> float:
            own, other = (
                float((source.aggregation or fmean)(list(side))) for side in zip(*pairs, strict=True)
            )
            return compare(own, other)

        (name,) = self.figure_names()
        return estimates_of_pairs(cell, clean, Statistic(name, is_scale=True, aggregation=aggregation), both)


def beside_clean(
    samples: Sequence[Sample], metric: str | None = None
) -> Iterator[tuple[ConditionSamples, ConditionSamples]]:
    cells = by_condition(samples, metric)
    return ((cell, clean) for cell in cells if (clean := clean_of(cell, cells, or_base=True)))


def estimates_of_pairs(
    cell: ConditionSamples,
    clean: ConditionSamples,
    statistic: Statistic,
    score: Callable[[Sample, Sample], Any],
) -> Iterator[MetricEstimate]:
    scored = [
        replace(own, scores={statistic.metric: score(own, other)}) for own, other in pairs_of(cell, clean)
    ]
    return estimates_of({"": scored}, statistic)


def scored_pairs(cell: ConditionSamples, clean: ConditionSamples, metric: str) -> list[tuple[Sample, Sample]]:
    return [pair for pair in pairs_of(cell, clean) if all(each.scores[metric] is not None for each in pair)]


def least_possible_p(pairs: Sequence[tuple[Sample, Sample]], metric: str) -> float:
    """What a test could show if every cluster that changed had changed the same way."""
    changed = (own for own, clean in pairs if own.scores[metric] != clean.scores[metric])
    return least_p(len(set(merged_clusters((sample.trial, sample.cluster) for sample in changed))))
