"""A run's results as tables for the terminal."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from steering_harness.results.samples import AXES, axis_text

Row = Mapping[str, Any]

_METRICS_A_TABLE = 3


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        # A narrow terminal folds a cell, and never cuts a number short.
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 1000
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    console.print(table)
    console.print()


def print_results(results: Mapping[str, Any]) -> None:
    """Every condition, unless the headline table says it all, and then the headline table."""
    conditions = results["conditions"]
    groups = results["group_subtasks"]
    # The figures that a run is for come last, where they stay on the screen.
    in_groups = {task for tasks in groups.values() for task in tasks}
    headline = [row for row in conditions if row["entry"] and row["task"] not in in_groups]
    if len(headline) < len(conditions):
        _print_conditions_of(conditions)
    _print_achieved(results["achieved"], in_groups)
    if any("=" in row["entry"] for row in headline):
        # A sweep is read along its conditions.
        print("Each figure is a value [95% interval].")
        _print_conditions_of(headline)
    elif headline:
        axes = _axes_to_show(headline)
        print_table(
            ["task", "arm", *axes, "metric", "value [95% interval]", "n"],
            [[*_labels(row, axes), row["metric"], _estimate(row), _count(row)] for row in headline],
        )
    for tradeoff in results["tradeoffs"]:
        _print_tradeoff(tradeoff)
    if agreements := [row for row in results["agreement"] if row["task"] not in in_groups]:
        print_table(
            ["task", "metric", "judges", "agreement", "kappa", "n"],
            [
                [
                    *(row["task"], row["metric"], " and ".join(row["judges"])),
                    *(estimate_text(row["agreement"], row["ci_low"], row["ci_high"]), _number(row["kappa"])),
                    str(row["n"]),
                ]
                for row in agreements
            ],
        )


def _print_achieved(rows: Sequence[Row], in_groups: Collection[str]) -> None:
    """Only where the strength does not simply multiply the vector."""
    rows = [
        row
        for row in rows
        if row["arm"] == "steered"
        and row["task"] not in in_groups
        and (row["operator"], row.get("scale") or "raw") != ("add", "raw")
    ]
    _print_conditions_of(
        [
            row | {"ci_low": None, "ci_high": None} if row["ci_low"] == row["ci_high"] else row
            for row in map(dict, rows)
        ]
    )


def _print_tradeoff(tradeoff: Row) -> None:
    points, effect = tradeoff["points"], tradeoff["effect"]
    axes, costs = _axes_to_show(points), [*tradeoff["at_most"], *tradeoff["at_least"]]
    budget = [
        f"{metric} {relation} {limit:g}"
        for key, relation in (("at_most", "≤"), ("at_least", "≥"))
        for metric, limit in tradeoff[key].items()
        if limit is not None
    ]

    def cells(point: Row) -> Iterator[str]:
        figures = point["figures"]
        yield from _labels({"task": "", **point}, axes)[1:]
        yield f"{figures['coefficient']['value']:.4g}" if "coefficient" in figures else ""
        for metric in effect, *costs:
            yield _estimate(figures[metric]) + " *" * (metric in point["front"]) if metric in figures else ""
        if budget:
            yield {True: "within", False: "over", None: ""}[point["within_budget"]]

    print(f"{tradeoff['group']}: * marks the Pareto front of {effect} against that cost")
    print_table(
        ["arm", *axes, "coefficient", effect, *costs, *["budget"] * bool(budget)],
        [list(cells(p)) for p in points],
    )
    if budget:
        print(f"Budget: {', '.join(budget)}")
        for point in tradeoff["strongest"]:
            setting = ", ".join(
                f"{axis} {axis_text(point[axis])}" for axis in axes if point.get(axis) is not None
            )
            figures = point["figures"]
            coefficient, result = figures["coefficient"]["value"], f"{effect} {_estimate(figures[effect])}"
            print(f"Strongest within it: {setting} (coefficient {coefficient:.4g}), with {result}")
        if not tradeoff["strongest"]:
            print("The weakest setting is already over it.")


def _print_conditions_of(rows: Sequence[Row]) -> None:
    for metrics, lines in _condition_tables(rows).items():
        _print_conditions(metrics, lines)


def _condition_tables(conditions: Sequence[Row]) -> dict[tuple[str, ...], list[Sequence[Row]]]:
    """A line holds one condition's figures. Lines with the same metrics share a table."""
    lines = defaultdict(list)
    for row in conditions:
        lines[row["task"], row["arm"], *map(row.get, AXES)].append(row)
    tables = defaultdict(list)
    for rows in lines.values():
        for part in _parts(rows):
            tables[tuple(row["metric"] for row in part)].append(part)
    return tables


def _parts(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    return (rows[start : start + _METRICS_A_TABLE] for start in range(0, len(rows), _METRICS_A_TABLE))


def _print_conditions(metrics: Sequence[str], lines: Sequence[Sequence[Row]]) -> None:
    axes = _axes_to_show([line[0] for line in lines])
    print_table(
        ["task", "arm", *axes, *metrics, "n"],
        [
            [
                *_labels(line[0], axes),
                *(_estimate(row) for row in line),
                ", ".join(counts[:1] if len(set(counts := [_count(row) for row in line])) == 1 else counts),
            ]
            for line in lines
        ],
    )


def _axes_to_show(rows: Sequence[Row]) -> list[str]:
    values = {axis: {row.get(axis) for row in rows} - {None} for axis in AXES}
    usual = {"operator": "add", "scale": "raw"}
    always = ["layer", "strength"] if values["layer"] else []
    always += [axis for axis, value in usual.items() if values[axis] - {value}]
    return [axis for axis in AXES if axis in always or len(values[axis]) > 1]


def _labels(row: Row, axes: Sequence[str]) -> list[str]:
    return [
        row["task"],
        row["arm"],
        *("" if row.get(axis) is None else axis_text(row[axis]) for axis in axes),
    ]


def _number(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.3f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"


def _estimate(row: Row) -> str:
    return estimate_text(row["value"], row["ci_low"], row["ci_high"])


def _count(row: Row) -> str:
    return count_text(row["n"], row["n_unscored"])


def estimate_text(value: float | None, low: float | None, high: float | None) -> str:
    return (
        _number(value)
        if low is None and high is None
        else f"{_number(value)} [{_number(low)}, {_number(high)}]"
    )


def count_text(scored: int, unscored: int) -> str:
    return f"{scored} (+{unscored} unscored)" if unscored else str(scored)
