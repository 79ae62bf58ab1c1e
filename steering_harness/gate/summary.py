"""A comparison in words and as a table, for the terminal and for a pull request."""

from collections import Counter

from steering_harness.files.publishing import without_folders
from steering_harness.reports.escaping import markdown, markdown_table
from steering_harness.reports.terminal import TextTable, figure_text, number_text
from steering_harness.results.samples import Row

_MOST_ROWS = 100
"""A comment on GitHub holds 65,536 characters."""


def headline(comparison: Row) -> str:
    counts = Counter(row["status"] for row in comparison["changes"])
    listed = ", ".join(f"{status}: {count}" for status, count in counts.items())
    return f"{'Passed' if comparison['passed'] else 'Failed'} ({listed})"


def table_of(comparison: Row) -> TextTable:
    """What is not within its tolerance, the gravest first."""
    has_models = len(comparison["baseline"]) > 1
    rows = [
        [
            row["status"],
            *[without_folders(row["model"])] * has_models,
            row["task"],
            row["condition"],
            row["metric"],
            *_numbers(row),
        ]
        for row in comparison["changes"]
        if row["status"] != "within tolerance"
    ]
    header = ["status", *["model"] * has_models, "task", "condition", "metric", "baseline", "new"]
    new, baseline = (
        "; ".join(
            f"{without_folders(model)} ({', '.join(date[:16] for date in dates)})"
            for model, dates in comparison[side].items()
        )
        for side in ("new", "baseline")
    )
    title = f"{new} against the baseline {baseline}."
    if comparison["differing"]:
        title += (
            f" They differ in {' and '.join(comparison['differing'])}, so changes are tested against chance."
        )
    return TextTable(title, [*header, "difference [95% interval]", "trials changed"], rows)


def _numbers(row: Row) -> list[str]:
    values = ["" if row[side] is None else number_text(row[side]) for side in ("baseline", "new")]
    if row["status"] in ("missing", "unscored"):
        lost = f"{row['newly_unscored']:.0%} of the trials lost their score"
        return [*values, row["missing"] or row["unscored"] or lost, ""]
    changed = f"{row['pairs_changed']} of {row['pairs']}" if row["pairs"] else ""
    return [*values, figure_text(row["difference"]), changed]


def as_markdown(comparison: Row) -> str:
    title, header, rows = table_of(comparison)
    tolerances = ", ".join(
        f"{value:g}" + f" for {name}" * (name != "usual") for name, value in comparison["tolerance"].items()
    )
    parts = [f"### steer-eval: {headline(comparison)}", markdown(f"{title} Tolerance: {tolerances}.")]
    if rows:
        parts.append(markdown_table(header, [[markdown(cell) for cell in row] for row in rows[:_MOST_ROWS]]))
    if len(rows) > _MOST_ROWS:
        parts.append(f"These are the first {_MOST_ROWS} of {len(rows)} rows.")
    return "\n\n".join(parts) + "\n"
