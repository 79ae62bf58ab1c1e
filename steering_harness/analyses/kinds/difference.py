"""A metric's change from the clean arm, on the same documents."""

import operator
from collections.abc import Iterator

from steering_harness.analyses.kinds._against_clean import AgainstClean, least_possible_p, scored_pairs
from steering_harness.results.estimates import MetricEstimate, interval_of
from steering_harness.stats.paired import as_tested
from steering_harness.summary.estimates import metric_estimate
from steering_harness.summary.pairs import ConditionSamples, paired_effect
from steering_harness.summary.statistic import Statistic


class Difference(AgainstClean):
    suffix = "_difference"

    def compared(
        self, cell: ConditionSamples, clean: ConditionSamples, source: Statistic
    ) -> Iterator[MetricEstimate]:
        if source.aggregation is None:
            found, (name,) = paired_effect(source, [(1, cell), (-1, clean)]), self.figure_names()
            yield metric_estimate(
                name, cell.arm, cell.axes, found.difference.estimate, found.n, found.n_unscored
            )
            return
        p = least_possible_p(scored_pairs(cell, clean, source.metric), source.metric)
        for row in self.of_aggregates(cell, clean, source, operator.sub):
            yield row.changed(**interval_of(as_tested(row.estimate, p)))


PLUGIN = Difference
