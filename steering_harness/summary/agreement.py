"""How far two judges of one metric agree."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from steering_harness.results.findings import (
    Agreement,
    Disagreement,
)
from steering_harness.results.run_record import JudgedMetrics
from steering_harness.results.samples import Sample, Samples
from steering_harness.stats.agreement import cohens_kappa
from steering_harness.stats.intervals import mean_estimate


def agreements(name: str, samples: Samples, judged: Mapping[str, JudgedMetrics]) -> Iterator[Agreement]:
    """One row for each metric and pair of judges, over all the conditions of a task or of a group's tasks."""
    pairs: dict[tuple[str, str, str], list[tuple[Sample, Any, Any]]] = {}
    for task, rows in samples.items():
        for (shown, (judge, metric)), (other_shown, (other, other_metric)) in combinations(
            judged[task].items(), 2
        ):
            scores = [(row, row.scores.get(shown), row.scores.get(other_shown)) for row in rows]
            if metric == other_metric:
                pairs.setdefault((metric, judge, other), []).extend(
                    each for each in scores if None not in each
                )
    for (metric, *judges), scored in pairs.items():
        distinct = list({(row.trial, a, b): (row.cluster, a, b) for row, a, b in scored}.values())
        rate = mean_estimate(
            [a == b for _, a, b in distinct], [cluster for cluster, _, _ in distinct], is_rate=True
        )
        differing = [
            Disagreement(doc_id=row.doc_id, arm=row.arm, axes=row.axes, repeat=row.repeat, scores=[a, b])
            for row, a, b in scored
            if a != b
        ]
        found = Agreement(
            task=name,
            metric=metric,
            judges=judges,
            agreement=rate.value,
            ci_low=rate.low,
            ci_high=rate.high,
            kappa=cohens_kappa([(a, b) for _, a, b in distinct]),
            n=len(distinct),
        )
        yield found.changed(differing=differing) if name in samples else found
