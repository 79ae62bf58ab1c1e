"""What a run found, for the terminal: trade-offs, an adapter against its base, and verdicts."""

from collections.abc import Iterator, Sequence

from steering_harness.reports.terminal import (
    axes_to_show,
    figure_text,
    labels_of,
    n_text,
    number_text,
    print_table,
    printable,
)
from steering_harness.results.samples import ACHIEVED, AXES, Row, axis_text


def print_against_base(rows: Sequence[Row]) -> None:
    """Of a sweep, only the mean over its strengths."""
    swept = {row["task"] for row in rows if row["strength"] is None}
    rows = [row for row in rows if row["strength"] is None or row["task"] not in swept]
    if rows:
        axes = axes_to_show(rows)
        print("The adapter less the base model. With no strength, the mean over strengths.")
        print_table(
            ["task", "arm", *axes, "metric", "difference", "p (Holm)", "n"],
            [
                [
                    *labels_of(row, axes),
                    row["metric"],
                    figure_text(row),
                    number_text(row["p_holm"]),
                    n_text(row),
                ]
                for row in rows
            ],
        )


def verdict_setting(row: Row, rows: Sequence[Row]) -> list[str]:
    """Along the axes in which the other verdicts of its task and arm differ."""
    own = [each for each in rows if (each["task"], each["arm"]) == (row["task"], row["arm"])]
    axes = [axis for axis in ("set", *AXES) if len({each.get(axis) for each in own} - {None}) > 1]
    return [f"{axis} {axis_text(row[axis])}" for axis in axes if row.get(axis) is not None]


def print_verdicts(rows: Sequence[Row]) -> None:
    for row in rows:
        sign = "positive" if row["sign"] > 0 else "negative"
        subject = ", ".join([row["task"], row["arm"], *verdict_setting(row, rows), sign])
        reason = f" ({row['reason']})" if row["reason"] else ""
        print(f"{printable(subject)}: {row['verdict']}{reason}\n  {row['summary']}")


def print_tradeoff(tradeoff: Row) -> None:
    points, effect = tradeoff["points"], tradeoff["effect"]
    axes, costs = axes_to_show(points), [*tradeoff["at_most"], *tradeoff["at_least"]]
    budget = [
        f"{metric} {relation} {limit:g}"
        for key, relation in (("at_most", "≤"), ("at_least", "≥"))
        for metric, limit in tradeoff[key].items()
        if limit is not None
    ]

    def cells(point: Row) -> Iterator[str]:
        figures = point["figures"]
        yield from labels_of({"task": "", **point}, axes)[1:]
        for name in ACHIEVED:
            value = figures.get(name, {}).get("value")
            yield "" if value is None else f"{value:.4g}" if name == "coefficient" else f"{value:.2f}"
        for metric in effect, *costs:
            yield (
                figure_text(figures[metric]) + " *" * (metric in point["front"]) if metric in figures else ""
            )
        if budget:
            yield {True: "within", False: "over", None: ""}[point["within_budget"]]

    print(f"{tradeoff['group']}: * marks the Pareto front of {effect} against that cost")
    print_table(
        ["arm", *axes, *ACHIEVED, effect, *costs, *["budget"] * bool(budget)],
        [list(cells(p)) for p in points],
    )
    if any(point["arm"] == "random" for point in points):
        print("Random directions have the real vector's length and coefficient.")
    if budget:
        print(f"Budget: {', '.join(budget)}")
        for point in tradeoff["strongest"]:
            setting = ", ".join(
                f"{axis} {axis_text(point[axis])}" for axis in axes if point.get(axis) is not None
            )
            figures = point["figures"]
            coefficient, result = figures["coefficient"]["value"], f"{effect} {figure_text(figures[effect])}"
            print(f"Strongest within it: {setting} (coefficient {coefficient:.4g}), with {result}")
        if not tradeoff["strongest"]:
            print("No setting that steers is within it, together with all weaker ones.")
