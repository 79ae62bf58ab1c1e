"""A metric over the clean arm's, on the same documents."""

import math
from collections.abc import Iterator
from dataclasses import replace

from steering_harness.analyses.kinds._against_clean import AgainstClean, least_possible_p, scored_pairs
from steering_harness.results.estimates import MetricEstimate, interval_of
from steering_harness.stats.paired import as_tested, ratio_of_rates
from steering_harness.summary.estimates import estimates_of
from steering_harness.summary.pairs import ConditionSamples, paired_effect
from steering_harness.summary.statistic import Statistic


class Ratio(AgainstClean):
    suffix = "_ratio"

    def compared(
        self, cell: ConditionSamples, clean: ConditionSamples, source: Statistic
    ) -> Iterator[MetricEstimate]:
        pairs = scored_pairs(cell, clean, source.metric)
        is_of_means = pairs and source.aggregation is None
        difference = paired_effect(source, [(1, cell), (-1, clean)]).difference if is_of_means else None
        for row in self.of_aggregates(
            cell, clean, source, lambda own, other: own / other if other else math.nan
        ):
            if difference and not source.is_scale:
                (base,) = estimates_of({"": [other for _, other in pairs]}, source)
                estimate = replace(ratio_of_rates(difference.estimate, base.estimate), stderr=row.stderr)
            else:
                p = difference.p if difference else least_possible_p(pairs, source.metric)
                estimate = as_tested(row.estimate, p or 0.0, null=1.0)
            yield row.changed(**interval_of(estimate))


PLUGIN = Ratio
