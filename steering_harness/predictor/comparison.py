"""Ranked search against unranked strategies: success against cost, on prompts that nothing was fitted on."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple, get_args

import numpy as np

from steering_harness.base.progress import notify
from steering_harness.predictor.features import Matrix
from steering_harness.predictor.grids import LabelledGrids, ReplayedSearches
from steering_harness.predictor.model import PredictorRecord, SearchSetting
from steering_harness.predictor.table import SUCCESS, FeatureTable
from steering_harness.results.estimates import Interval, finite, interval_of
from steering_harness.results.predictor_metrics import (
    Cost,
    EqualCostMatch,
    KnownInterval,
    RankedSetting,
    SearchComparison,
    StrategyScore,
)
from steering_harness.stats.crossed import CrossedBootstrap
from steering_harness.stats.intervals import Floats

THRESHOLDS = [step / 50 for step in range(46)]
KEPT_SHARE = 0.98
"""Of exhaustive search's successes, in validation, by the setting that a predictor recommends."""


class Strategy(NamedTuple):
    strategy: str
    k: int | None = None
    threshold: float | None = None


def recommended_setting(validation: FeatureTable, chances: Matrix) -> SearchSetting:
    """The one with the fewest tries. With no success to go by, it is to try everything."""
    grids = LabelledGrids(validation, chances)
    needed = KEPT_SHARE * grids.exhaustive().success.sum()
    enough = {s: r.judge_calls.sum() for s, r in _ranked(grids).items() if r.success.sum() >= needed > 0}
    if not enough:
        return SearchSetting()
    # Of equals, the most lenient is the least likely to miss a success elsewhere.
    _, top_k, threshold = min(enough, key=lambda each: (enough[each], -(each.k or 0)))
    return SearchSetting(share_of_grid=(top_k or 0) / grids.width, threshold=threshold or 0)


def compare_searches(
    table: FeatureTable, chances: Matrix, record: PredictorRecord
) -> SearchComparison | None:
    """`chances` holds each trial's predicted probability of success."""
    split, everything = record.split, LabelledGrids(table, chances)
    if everything.sizes.min() < everything.width:
        notify("Searches are not compared, because their grids differ in size. Give the results of one grid")
        return None
    earlier = table[~split.is_test(table)]
    is_validation = split.validation(table)
    rivals = {}
    if is_validation.any():
        validation, training = (
            LabelledGrids(table[is_validation], chances[is_validation]),
            table[split.training(table)],
        )
        rivals = _replayed(validation, training) | _one_for_each_concept(validation, training)
    seconds = _TimeEstimate(table, everything)
    recommended = Strategy("ranked", record.search.top_k(everything.width), record.search.threshold)
    points, matches = [], []
    for concepts, rows in (split.tests(table) | {"all": split.is_test(table)}).items():
        if rows.any():
            grids = LabelledGrids(table[rows], chances[rows])
            found = _replayed(grids, earlier[np.isin(earlier.concept, split.seen_concepts)])
            found |= _one_for_each_concept(grids, earlier)
            test = _StrategiesOnTest(concepts, grids, found, seconds)
            points += [test.point(each, each == recommended) for each in _worth_showing(found, recommended)]
            matches += [row for cost in get_args(Cost) for row in test.at_equal_cost(rivals, cost)]
    return SearchComparison(
        strengths=everything.width,
        mean_reply_tokens=everything.mean_length,
        floor=everything.draft_tokens / everything.mean_length + 1 / everything.width,
        points=points,
        at_equal_cost=matches,
    )


def _ranked(grids: LabelledGrids) -> dict[Strategy, ReplayedSearches]:
    budgets = range(1, grids.width + 1)
    return {Strategy("ranked", k, least): grids.ranked(k, least) for k in budgets for least in THRESHOLDS}


def _replayed(grids: LabelledGrids, earlier: FeatureTable) -> dict[Strategy, ReplayedSearches]:
    orders = {
        "ascending": grids.ascending(),
        "descending": grids.descending(),
        "bisection": grids.bisecting(),
    }
    if len(earlier):
        rates = _success_rates(earlier, by_concept=False)
        orders["usual_first"] = grids.by_preference(
            np.vectorize(lambda at: rates.get(at, 0.0))(grids.strength)
        )
    budgets = range(1, grids.width + 1)
    unranked = {
        Strategy(name, k): grids.in_order(order, k) for name, order in orders.items() for k in budgets
    }
    return {Strategy("exhaustive"): grids.exhaustive(), **unranked, **_ranked(grids)}


def _one_for_each_concept(grids: LabelledGrids, earlier: FeatureTable) -> dict[Strategy, ReplayedSearches]:
    """Its strength is picked by the whole grid on the other prompts, which its whole cost includes."""
    if not len(earlier):
        return {}
    rates = _success_rates(earlier, by_concept=True)
    preference = [
        [rates.get((concept, series, at), 0.0) for at in strengths]
        for concept, series, strengths in zip(
            grids.concept, grids.series, grids.strength.tolist(), strict=True
        )
    ]
    found = grids.in_order(grids.by_preference(np.array(preference)), 1)
    own = earlier[np.isin(earlier.concept, grids.concept)]
    if not len(own):
        return {}
    picking, count = LabelledGrids(own, np.zeros(len(own), dtype=np.float32)).exhaustive(), len(grids.sizes)
    passes, calls = picking.token_passes.sum() / count, picking.judge_calls.sum() / count
    return {
        Strategy("one_per_concept"): replace(
            found, token_passes=found.token_passes + passes, judge_calls=found.judge_calls + calls
        )
    }


def _success_rates(table: FeatureTable, by_concept: bool) -> dict[Any, float]:
    outcomes = defaultdict(list)
    for concept, series, at, label in zip(
        table.concept, table.series, table.strength.tolist(), table.label, strict=True
    ):
        outcomes[(concept, series, at) if by_concept else at].append(label == SUCCESS)
    return {key: fmean(own) for key, own in outcomes.items()}


def _worth_showing(found: dict[Strategy, ReplayedSearches], recommended: Strategy) -> list[Strategy]:
    """Of ranked search's thresholds, every fifth."""
    return [each for each in found if each == recommended or each.threshold in (None, *THRESHOLDS[::5])]


class _TimeEstimate:
    """Seconds, at the speed with which the run generated and judged its grid."""

    def __init__(self, table: FeatureTable, grids: LabelledGrids) -> None:
        costs = table.costs
        self._per_pass = self._per_judgement = np.nan
        if costs and costs.seconds_per_reply and costs.seconds_per_judgement is not None:
            self._per_pass = costs.seconds_per_reply * len(table) / grids.exhaustive().token_passes.sum()
            self._per_judgement = costs.seconds_per_judgement

    def __call__(self, search: ReplayedSearches) -> Floats:
        return search.token_passes * self._per_pass + search.judge_calls * self._per_judgement


class _StrategiesOnTest:
    def __init__(
        self,
        concepts: str,
        grids: LabelledGrids,
        found: dict[Strategy, ReplayedSearches],
        seconds: _TimeEstimate,
    ) -> None:
        self._concepts, self._found, self._seconds = concepts, found, seconds
        self._resampled = CrossedBootstrap(grids.concept, grids.prompt)
        self._whole, self._ones = found[Strategy("exhaustive")], np.ones(len(grids.sizes))
        self._width = grids.width

    def point(self, strategy: Strategy, is_recommended: bool) -> StrategyScore:
        own, whole = self._found[strategy], self._whole
        tries_all = strategy.strategy == "exhaustive" or (
            strategy.k == self._width and not strategy.threshold
        )
        kept = (self._resampled.ratio if tries_all else self._resampled.rate)(own.success, whole.success)
        return StrategyScore(
            concepts=self._concepts,
            **strategy._asdict(),
            recommended=is_recommended,
            n=len(self._ones),
            success=KnownInterval(**interval_of(self._resampled.rate(own.success, self._ones))),
            successes_kept=Interval(**interval_of(kept)),
            share_of_tokens=self._ratio(own.decoded_tokens, whole.decoded_tokens),
            decoded_tokens=_mean(own.decoded_tokens),
            token_passes=_mean(own.token_passes),
            judge_calls=_mean(own.judge_calls),
            seconds=_mean(self._seconds(own)),
        )

    def at_equal_cost(
        self, in_validation: dict[Strategy, ReplayedSearches], cost: Cost
    ) -> Iterator[EqualCostMatch]:
        """Against each rival stands the ranked setting that, in validation, did best for no more cost."""
        means = {
            s: (r.success.mean(), getattr(r, cost).mean())
            for s, r in in_validation.items()
            if s in self._found
        }
        budgets = None, self._width, *(2**power for power in range(1, self._width.bit_length()))
        for rival, (_, budget) in means.items():
            if rival.strategy != "ranked" and rival.k in budgets and np.isfinite(budget):
                affordable = [
                    s for s, (_, spent) in means.items() if s.strategy == "ranked" and spent <= budget
                ]
                match = EqualCostMatch(concepts=self._concepts, cost=cost, **rival._asdict(), ranked=None)
                if affordable:
                    best = max(affordable, key=lambda each: (means[each][0], -means[each][1]))
                    own, other = self._found[best], self._found[rival]
                    match = match.changed(
                        ranked=RankedSetting(k=best.k, threshold=best.threshold),
                        success_difference=self._ratio(own.success - other.success, self._ones),
                        cost_ratio=self._ratio(getattr(own, cost), getattr(other, cost)),
                    )
                yield match

    def _ratio(self, above: Floats, below: Floats) -> Interval:
        return Interval(**interval_of(self._resampled.ratio(above, below)))


def _mean(values: Floats) -> float | None:
    return finite(float(values.mean()))
