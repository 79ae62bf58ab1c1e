"""The page of one run."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from steering_harness.files.publishing import public_record
from steering_harness.reports.facts import facts_of, model_label
from steering_harness.reports.findings import cautions_of, findings_of
from steering_harness.reports.page import Section, render
from steering_harness.reports.run_charts import charts_of
from steering_harness.reports.sample_table import sample_table
from steering_harness.reports.terminal import (
    TextTable,
    axes_to_show,
    figure_text,
    labels_of,
    n_text,
    number_text,
)
from steering_harness.results.samples import Row, Sample
from steering_harness.summary.masks import masked_run


def run_page(results: Row, samples: Mapping[str, Sequence[Sample]], cache_dir: Path | None) -> bytes:
    results = public_record(results)
    return render(
        "report.html",
        cache_dir,
        title=model_label(results["model"]),
        subtitle=f"{', '.join(results['run']['tasks'])} · {results['run']['date'][:10]}",
        cautions=list(cautions_of(results)),
        sections=run_sections(results),
        samples=sample_table(results["configs"], masked_run(results, samples)) if samples else None,
        facts=facts_of(results),
    )


def run_sections(results: Row) -> list[Section]:
    """One for each task or group that is in no other, with a group's tasks as its parts."""
    figures, differences = _by_task(results["conditions"]), _by_task(results["differences"])
    groups = results["group_subtasks"]

    def section(name: str, is_top: bool) -> Section:
        tables = [_figures(figures[name])] if name in figures else []
        tables += [_differences(differences[name])] if name in differences else []
        return Section(
            name,
            results["configs"][name].get("summary") or "",
            findings_of(name, results, figures) if is_top else (),
            charts_of(name, results, figures),
            tables,
            [section(part, False) for part in _members(name, results)] if is_top else (),
        )

    inner = {part for group in groups for part in _members(group, results)}
    names = [*groups, *(name for name in results["configs"] if name not in groups)]
    return [section(name, True) for name in names if name not in inner]


def _by_task(rows: Sequence[Row]) -> dict[str, list[Row]]:
    by_task = defaultdict(list)
    for row in rows:
        by_task[row["task"]].append(row)
    return dict(by_task)


def _members(name: str, results: Row) -> list[str]:
    """Its groups and then its tasks, at any depth."""
    groups = results["group_subtasks"]
    if name not in groups:
        return []
    inner = [each for each in results["configs"][name]["task"] if each in groups]
    return list(
        dict.fromkeys([*inner, *(part for each in inner for part in _members(each, results)), *groups[name]])
    )


def _figures(rows: Sequence[Row]) -> TextTable:
    axes = axes_to_show(rows)
    cells = [[*labels_of(row, axes)[1:], row["metric"], figure_text(row), n_text(row)] for row in rows]
    return TextTable("All figures", ["arm", *axes, "metric", "value [95% interval]", "n"], cells)


def _differences(rows: Sequence[Row]) -> TextTable:
    axes = axes_to_show(rows)
    cells = [
        [
            *labels_of(r, axes)[1:],
            r["against"],
            r["metric"],
            figure_text(r),
            number_text(r["p_holm"]),
            n_text(r),
        ]
        for r in rows
    ]
    return TextTable(
        "Paired differences",
        ["arm", *axes, "against", "metric", "difference [95% interval]", "p (Holm)", "n"],
        cells,
    )
