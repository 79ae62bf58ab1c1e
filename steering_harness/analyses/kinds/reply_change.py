"""How much of a reply's wording differs from the clean reply's."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from steering_harness.analyses.kinds._against_clean import (
    beside_clean,
    estimates_of_pairs,
)
from steering_harness.analyses.protocol import Analysis
from steering_harness.results.estimates import MetricEstimate
from steering_harness.results.samples import Sample
from steering_harness.summary.statistic import Statistic

_NAME = "reply_change"


class ReplyChange(Analysis):
    output_types = ("generate_until",)
    needs_clean = True

    def figure_names(self) -> list[str]:
        return [_NAME]

    def summarise(
        self, samples: Sequence[Sample], statistics: Sequence[Statistic]
    ) -> Iterator[MetricEstimate]:
        for cell, clean in beside_clean([each for each in samples if each.is_answered]):
            yield from estimates_of_pairs(cell, clean, Statistic(_NAME, is_scale=True), _reply_change)


def _reply_change(own: Sample, clean: Sample) -> float | None:
    """The share of the two answers' words that are not in passages common to both."""
    if not (own.has_answer and clean.has_answer):
        return None
    first, second = (str(sample.answer).split() for sample in (own, clean))
    return 1 - SequenceMatcher(None, first, second, autojunk=False).ratio()


PLUGIN = ReplyChange
