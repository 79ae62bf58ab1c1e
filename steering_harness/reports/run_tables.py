"""A run's results as tables for the terminal."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from steering_harness.reports.terminal import (
    axes_to_show,
    estimate_text,
    figure_text,
    labels_of,
    n_text,
    number_text,
    print_table,
)
from steering_harness.reports.terminal_findings import print_against_base, print_tradeoff, print_verdicts
from steering_harness.results.samples import AXES, Row

_METRICS_A_TABLE = 3


def print_results(results: Mapping[str, Any]) -> None:
    """Every condition, unless the headline table says it all, and then the headline table."""
    conditions = results["conditions"]
    groups = results["group_subtasks"]
    # The figures that a run is for come last, where they stay on the screen.
    in_groups = {task for tasks in groups.values() for task in tasks}
    headline = [row for row in conditions if row["entry"] and row["task"] not in in_groups]
    is_sweep = any("=" in row["entry"] for row in headline)
    if len(headline) < len(conditions):
        shown_last = set(map(id, headline)) if is_sweep else set()
        _print_conditions_of([row for row in conditions if id(row) not in shown_last])
    _print_achieved(results["achieved"], in_groups)
    if is_sweep:
        # A sweep is read along its conditions.
        print("Each figure is a value [95% interval].")
        _print_conditions_of(headline)
    elif headline:
        axes = axes_to_show(headline)
        print_table(
            ["task", "arm", *axes, "metric", "value [95% interval]", "n"],
            [[*labels_of(row, axes), row["metric"], figure_text(row), n_text(row)] for row in headline],
        )
    for tradeoff in results["tradeoffs"]:
        print_tradeoff(tradeoff)
    print_against_base(
        [row for row in results["differences"] if row["against"] == "base" and row["arm"] == "steered"]
    )
    if agreements := [row for row in results["agreement"] if row["task"] not in in_groups]:
        print_table(
            ["task", "metric", "judges", "agreement", "kappa", "n"],
            [
                [
                    *(row["task"], row["metric"], " and ".join(row["judges"])),
                    *(
                        estimate_text(row["agreement"], row["ci_low"], row["ci_high"]),
                        number_text(row["kappa"]),
                    ),
                    str(row["n"]),
                ]
                for row in agreements
            ],
        )
    print_verdicts(results["verdicts"])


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


def _print_conditions_of(rows: Sequence[Row]) -> None:
    for metrics, lines in _condition_tables(rows).items():
        # A task's figures may be split over tables, and each must still say which condition it shows.
        tasks = {line[0]["task"] for line in lines}
        axes = axes_to_show([row for row in rows if row["task"] in tasks])
        _print_conditions(
            metrics, lines, [a for a in axes if any(line[0].get(a) is not None for line in lines)]
        )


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


def _print_conditions(metrics: Sequence[str], lines: Sequence[Sequence[Row]], axes: Sequence[str]) -> None:
    print_table(
        ["task", "arm", *axes, *metrics, "n"],
        [
            [
                *labels_of(line[0], axes),
                *(figure_text(row) for row in line),
                ", ".join(counts[:1] if len(set(counts := [n_text(row) for row in line])) == 1 else counts),
            ]
            for line in lines
        ],
    )
