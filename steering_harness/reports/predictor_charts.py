"""The plots of a predictor's metrics."""

from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from steering_harness.reports import charts
from steering_harness.reports.charts import Chart, point
from steering_harness.reports.predictor_tables import strategy_text
from steering_harness.results.estimates import Interval
from steering_harness.results.predictor_metrics import Cost, PredictorMetrics, SearchComparison, StrategyScore

_COSTS: dict[Cost, str] = {
    "decoded_tokens": "decoded tokens a prompt",
    "token_passes": "whole cost a prompt (token passes)",
}


def predictor_charts(metrics: PredictorMetrics) -> Iterator[Chart]:
    for cost, title in _COSTS.items():
        if metrics.search and (points := _search_points(metrics.search, cost)):
            note = "Each line raises K. For ranked search, it is the test set's front over K and threshold."
            yield Chart(
                f"Search: success against {cost.replace('_', ' ')}",
                note,
                charts.scatter(points, title, "success", log_x=True),
            )
    points = [
        point(
            score.macro_f1,
            n=score.n,
            label=score.model.replace("_", " "),
            series=f"{score.concepts} concepts",
        )
        for score in metrics.figures
    ]
    yield Chart("Macro-F1 on new prompts", "Lines are 95% intervals.", charts.bars(points, "macro-F1"))
    for score in (each for each in metrics.figures if each.model == "predictor"):
        cells = [
            {"x": said, "y": label, "value": count / (sum(counts) or 1), "n": count, "text": str(count)}
            for label, counts in zip(metrics.classes, score.confusion, strict=True)
            for said, count in zip(metrics.classes, counts, strict=True)
        ]
        spec = charts.heat_map(cells, "predicted", "label", "share of the label", top_down=True)
        yield Chart(f"Confusion on {score.concepts} concepts", "Numbers count trials.", spec)
    for by in "token", "layer", "family":
        points = [
            _bare_point(share, label=group, series=by)
            for group, share in metrics.importance.by_grouping[by].items()
        ]
        note = (
            ""
            if by == "family"
            else f"“all” is the summaries over {by}s, and “none” the strength and the vector's norm."
        )
        yield Chart(f"Importance by {by}", note, charts.bars(points, "share of the trees' gain"))


def _search_points(search: SearchComparison, cost: Cost) -> list[charts.Spec]:
    spent = attrgetter(cost)
    scores = [each for each in search.on_all_concepts if spent(each)]
    front: list[StrategyScore] = []
    for each in sorted(scores, key=lambda each: (spent(each), -each.success.value)):
        if each.strategy == "ranked" and (not front or each.success.value > front[-1].success.value):
            front.append(each)
    return [
        _bare_point(each.success.value, n=each.n, x=spent(each), step=spent(each))
        | {"series": each.strategy.replace("_", " "), "label": strategy_text(each)}
        for each in (*front, *(each for each in scores if each.strategy != "ranked"))
    ]


def _bare_point(value: float, **fields: Any) -> charts.Spec:
    """One with no interval."""
    return point(Interval(value=value, ci_low=None, ci_high=None), **fields)
