"""A predictor's metrics as tables of text, for the terminal and the page."""

from collections.abc import Iterator

from steering_harness.reports.terminal import TextTable, figure_text
from steering_harness.results.samples import Row, axis_text


def predictor_tables(metrics: Row) -> Iterator[TextTable]:
    figures = metrics["figures"]
    yield TextTable(
        "Macro-F1 on new prompts [95% interval]",
        ["concepts", "model", "macro-F1", "the predictor's lead", "trials", "concepts × prompts"],
        [
            [
                *(row["concepts"], row["model"], figure_text(row["macro_f1"])),
                figure_text(row["predictor_lead"]) if row["predictor_lead"] else "",
                *(str(row["n"]), f"{row['n_concepts']} × {row['n_prompts']}"),
            ]
            for row in figures
        ],
    )
    yield TextTable(
        "The predictor's confusion matrices",
        ["concepts", "label", *(f"said {name}" for name in metrics["classes"])],
        [
            [row["concepts"], name, *map(str, counts)]
            for row in figures
            if row["model"] == "predictor"
            for name, counts in zip(metrics["classes"], row["confusion"], strict=True)
        ],
    )
    yield TextTable(
        "Importance, as shares of the trees' gain",
        ["by", "shares"],
        [
            [by, ", ".join(f"{group} {share:.0%}" for group, share in shares.items())]
            for by, shares in metrics["importance"].items()
        ],
    )
    if search := metrics["search"]:
        yield _strategies(search)
        if search["at_equal_cost"]:
            yield _at_equal_cost(search)


def _strategies(search: Row) -> TextTable:
    size = search["strengths"]
    shown = [
        point
        for point in search["points"]
        if point["concepts"] == "all"
        if point["recommended"]
        or (point["k"] in (None, size) and not point["threshold"])
        or (
            point["strategy"] in ("ranked", "bisection")
            and point["k"] in (1, 2, 4, 8, 16)
            and not point["threshold"]
        )
    ]
    costs = "decoded_tokens", "token_passes", "judge_calls", "seconds"
    return TextTable(
        f"Search over {size} strengths, for each of {shown[0]['n']} test prompts and concepts. "
        f"Ranked search's floor is {search['floor']:.1%} of the tokens",
        [
            "strategy",
            "success",
            "of exhaustive's",
            "share of its tokens",
            *(c.replace("_", " ") for c in costs),
        ],
        [
            [
                strategy_text(point) + " (recommended)" * point["recommended"],
                *(figure_text(point[key]) for key in ("success", "successes_kept", "share_of_tokens")),
                *("" if point[cost] is None else f"{point[cost]:.1f}" for cost in costs),
            ]
            for point in shown
        ],
    )


def _at_equal_cost(search: Row) -> TextTable:
    return TextTable(
        "Ranked search against each rival. Its setting did best in validation for no more cost",
        ["cost", "rival", "setting", "success, less the rival's", "cost, over the rival's"],
        [
            [
                *(row["cost"].replace("_", " "), strategy_text(row)),
                *(
                    [
                        strategy_text({"strategy": "ranked", **row["ranked"]}),
                        figure_text(row["success_difference"]),
                        figure_text(row["cost_ratio"]),
                    ]
                    if row["ranked"]
                    else ["none is as cheap", "", ""]
                ),
            ]
            for row in search["at_equal_cost"]
            if row["concepts"] == "all"
        ],
    )


def strategy_text(row: Row) -> str:
    limits = [f"K={row['k']}"] * bool(row["k"]) + [f"p≥{axis_text(row['threshold'])}"] * bool(
        row["threshold"]
    )
    return ", ".join([row["strategy"].replace("_", " "), *limits])
