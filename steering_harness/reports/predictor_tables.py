"""A predictor's metrics as tables of text, for the terminal and the page."""

from collections.abc import Iterator, Sequence

from steering_harness.reports.terminal import TextTable, figure_text
from steering_harness.results.axes import axis_text
from steering_harness.results.predictor_metrics import (
    EqualCostMatch,
    PredictorMetrics,
    RankedSetting,
    SearchComparison,
    StrategyScore,
)


def predictor_tables(metrics: PredictorMetrics) -> Iterator[TextTable]:
    yield TextTable(
        "Macro-F1 on new prompts [95% interval]",
        ["concepts", "model", "macro-F1", "the predictor's lead", "trials", "concepts × prompts"],
        [
            [
                *(score.concepts, score.model, figure_text(score.macro_f1)),
                figure_text(score.predictor_lead) if score.predictor_lead else "",
                *(str(score.n), f"{score.n_concepts} × {score.n_prompts}"),
            ]
            for score in metrics.figures
        ],
    )
    yield TextTable(
        "The predictor's confusion matrices",
        ["concepts", "label", *(f"said {name}" for name in metrics.classes)],
        [
            [score.concepts, name, *map(str, counts)]
            for score in metrics.figures
            if score.model == "predictor"
            for name, counts in zip(metrics.classes, score.confusion, strict=True)
        ],
    )
    yield TextTable(
        "Importance, as shares of the trees' gain",
        ["by", "shares"],
        [
            [by, ", ".join(f"{group} {share:.0%}" for group, share in shares.items())]
            for by, shares in metrics.importance.by_grouping.items()
        ],
    )
    if search := metrics.search:
        if shown := [point for point in search.on_all_concepts if _is_shown(point, search.strengths)]:
            yield _strategies(search, shown)
        if search.at_equal_cost:
            yield _at_equal_cost(search)


def _is_shown(point: StrategyScore, grid_size: int) -> bool:
    is_a_step = point.strategy in ("ranked", "bisection") and point.k in (1, 2, 4, 8, 16)
    return point.recommended or (not point.threshold and (is_a_step or point.k in (None, grid_size)))


def _strategies(search: SearchComparison, shown: Sequence[StrategyScore]) -> TextTable:
    def cells(point: StrategyScore) -> list[str]:
        costs = point.decoded_tokens, point.token_passes, point.judge_calls, point.seconds
        return [
            strategy_text(point) + " (recommended)" * point.recommended,
            *map(figure_text, (point.success, point.successes_kept, point.share_of_tokens)),
            *("" if cost is None else f"{cost:.1f}" for cost in costs),
        ]

    return TextTable(
        f"Search over {search.strengths} strengths, for each of {shown[0].n} test prompts and concepts. "
        f"Ranked search's floor is {search.floor:.1%} of the tokens",
        [
            *("strategy", "success", "of exhaustive's", "share of its tokens"),
            *("decoded tokens", "token passes", "judge calls", "seconds"),
        ],
        [cells(point) for point in shown],
    )


def _at_equal_cost(search: SearchComparison) -> TextTable:
    def cells(match: EqualCostMatch) -> list[str]:
        return [
            match.cost.replace("_", " "),
            strategy_text(match),
            strategy_text(match.ranked) if match.ranked else "none is as cheap",
            *(figure_text(each) if each else "" for each in (match.success_difference, match.cost_ratio)),
        ]

    return TextTable(
        "Ranked search against each rival. Its setting did best in validation for no more cost",
        ["cost", "rival", "setting", "success, less the rival's", "cost, over the rival's"],
        [cells(match) for match in search.at_equal_cost if match.concepts == "all"],
    )


def strategy_text(of: StrategyScore | EqualCostMatch | RankedSetting) -> str:
    limits = [f"K={of.k}"] * bool(of.k) + [f"p≥{axis_text(of.threshold)}"] * bool(of.threshold)
    return ", ".join([of.strategy.replace("_", " "), *limits])
