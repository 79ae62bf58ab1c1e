"""A comparison in words and as a table, for the terminal and for a pull request."""

from collections import Counter

from steering_harness.files.publishing import without_folders
from steering_harness.gate.record import CheckedChange, Comparison, Dates
from steering_harness.reports.escaping import markdown, markdown_table
from steering_harness.reports.terminal import TextTable, figure_text, number_text

_MOST_ROWS = 100
"""A comment on GitHub holds 65,536 characters."""


def headline(comparison: Comparison) -> str:
    counts = Counter(each.status for each in comparison.changes)
    listed = ", ".join(f"{status}: {count}" for status, count in counts.items())
    return f"{'Passed' if comparison.passed else 'Failed'} ({listed})"


def table_of(comparison: Comparison) -> TextTable:
    """What is not within its tolerance, the gravest first."""
    has_models = len(comparison.baseline) > 1
    rows = [
        [each.status, *[without_folders(each.model)] * has_models, *_cells(each)]
        for each in comparison.changes
        if each.status != "within tolerance"
    ]
    header = ["status", *["model"] * has_models, "task", "condition", "metric", "baseline", "new"]
    title = f"{_runs_text(comparison.new)} against the baseline {_runs_text(comparison.baseline)}."
    if comparison.differing:
        title += (
            f" They differ in {' and '.join(comparison.differing)}, so changes are tested against chance."
        )
    return TextTable(title, [*header, "difference [95% interval]", "trials changed"], rows)


def _runs_text(runs: Dates) -> str:
    return "; ".join(
        f"{without_folders(model)} ({', '.join(date[:16] for date in dates)})"
        for model, dates in runs.items()
    )


def _cells(checked: CheckedChange) -> list[str]:
    change = checked.change
    cells = [change.task, change.condition, change.metric]
    cells += ["" if value is None else number_text(value) for value in (change.baseline, change.new)]
    if checked.status in ("missing", "unscored"):
        lost = f"{change.newly_unscored:.0%} of the trials lost their score"
        return [*cells, change.missing or change.unscored or lost, ""]
    changed = f"{change.pairs_changed} of {change.pairs}" if change.pairs else ""
    return [*cells, figure_text(checked.difference), changed]


def as_markdown(comparison: Comparison) -> str:
    title, header, rows = table_of(comparison)
    named = (f"{limit:g} for {metric}" for metric, limit in comparison.tolerances.by_metric.items())
    tolerances = ", ".join([f"{comparison.tolerances.usual:g}", *named])
    parts = [f"### steer-eval: {headline(comparison)}", markdown(f"{title} Tolerance: {tolerances}.")]
    if rows:
        parts.append(markdown_table(header, [[markdown(cell) for cell in row] for row in rows[:_MOST_ROWS]]))
    if len(rows) > _MOST_ROWS:
        parts.append(f"These are the first {_MOST_ROWS} of {len(rows)} rows.")
    return "\n\n".join(parts) + "\n"
