"""The Python entry point of `steer-eval leaderboard`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from steering_harness.base.errors import InputError
from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.options import Names, Places, ResultsOptions, UserPath
from steering_harness.base.progress import notify
from steering_harness.base.schema import OneOrMore, parse_options
from steering_harness.boards.entries import entrant_names
from steering_harness.boards.evaluation_runs import EvaluationRun
from steering_harness.boards.predictor_runs import PredictorRun
from steering_harness.boards.runs import BoardRun
from steering_harness.boards.schema import Board
from steering_harness.boards.standings import Standings, standings_of
from steering_harness.boards.tables import HOW_TO_READ, WRITERS, is_a_table, reported_title
from steering_harness.files.catalog import Catalog, files_among, name_in
from steering_harness.files.replacing import OwnFiles
from steering_harness.reports import charts
from steering_harness.reports.charts import Chart, point
from steering_harness.reports.page import is_a_page, render
from steering_harness.reports.terminal import count_text, number_text
from steering_harness.results.predictor_metrics import PredictorMetrics, saved_runs_and_metrics
from steering_harness.results.store import json_line

_MOST_PLOTTED = 24
_INDEX = "index.html"


class _Options(ResultsOptions):
    boards: Names = []
    include_path: OneOrMore[UserPath] = []


@rare_collections()
def write_leaderboards(
    results: Places, output_path: str | Path, **options: Any
) -> dict[str, list[Standings]]:
    """Write the site and the tables of each board that these results have rows for, and return the rows."""
    settings = parse_options(_Options, {"results": results, **options})
    catalog = Catalog(settings.include_path, files_among(settings.boards))
    names = [name_in(each, "board") for each in settings.boards] or catalog.names("board")
    boards = [catalog.get("board", name).parse(Board) for name in names]
    runs = _runs(settings.results)
    filled = [
        (board, tables)
        for board in boards
        if (tables := [table for each in board.rankings for table in standings_of(each, runs.values())])
    ]
    if not filled:
        tasks = ", ".join(task for board in boards for ranking in board.rankings for task in ranking.tasks)
        raise InputError(
            f"no board has a row for these results. The boards take runs or predictors of {tasks}"
        )
    used = {entry.run for _, tables in filled for table in tables for entry in table.entries}
    if unused := [path for path, run in runs.items() if run not in used]:
        notify(f"{len(unused)} results are on no board, or were repeated later, such as {unused[0]}")

    files = {run.file: json_line(run.provenance()) for run in used} | {".nojekyll": b""}
    for board, tables in filled:
        files |= {
            f"{board.board}.{suffix}": write(board, tables).encode(errors="replace")
            for suffix, write in WRITERS.items()
        }
    _write(Path(output_path).expanduser(), files | {_INDEX: _page(filled, len(used), settings.cache)})
    return {board.board: tables for board, tables in filled}


def _write(folder: Path, files: dict[str, bytes]) -> None:
    """Of an earlier site's files, none is left behind."""
    page = folder / _INDEX
    own = OwnFiles(folder, "site", partial(_is_of_a_site, page.read_bytes() if page.is_file() else b""))
    stale = own.found("runs/*.json", *(f"*.{suffix}" for suffix in WRITERS)) - files.keys()
    own.write(files)
    own.remove(stale)
    notify(f"Wrote {page}")


def _is_of_a_site(page: bytes, name: str, content: bytes) -> bool:
    """A site's page links to each of its tables and records, and so tells them from a user's copies."""
    link = f'href="{quote(name, errors="replace")}"'.encode()
    return is_a_page(page) and (name == _INDEX or (link in page and is_a_table(content)))


def _runs(places: Sequence[Path]) -> dict[Path, BoardRun]:
    return {
        path: PredictorRun(saved) if isinstance(saved, PredictorMetrics) else EvaluationRun(saved)
        for path, saved in saved_runs_and_metrics(places).items()
    }


def _page(
    filled: Sequence[tuple[Board, Sequence[Standings]]], run_count: int, cache_dir: Path | None
) -> bytes:
    return render(
        "boards.html",
        cache_dir,
        title="Activation steering leaderboards",
        subtitle=f"From {run_count} {'run' if run_count == 1 else 'runs'}. {HOW_TO_READ}",
        boards=filled,
        formats=list(WRITERS),
        charts_of=_charts,
        reported_title=reported_title,
        number_text=number_text,
        count_text=count_text,
    )


def _charts(table: Standings) -> list[Chart]:
    """The ranking figure, and that against the first figure which it must keep within limits."""
    first, entries = table.ranking.columns[0], table.entries[:_MOST_PLOTTED]
    named = [
        (name, e, f)
        for name, e in zip(entrant_names(entries), entries, strict=True)
        if (f := e.figures[first.name])
    ]
    if len(named) < 2:
        return []
    note = "Lines are 95% intervals." + f" These are the first {len(entries)} rows." * (
        len(entries) < len(table.entries)
    )
    points = [
        point(figure, label=name, series="ranked" if e.rank else "unranked") for name, e, figure in named
    ]
    found = [Chart(first.title, note, charts.bars(points, first.title, as_dots=True))]
    for column in table.ranking.columns:
        if (bounds := table.ranking.ranked_if.get(column.name)) and len(named) <= charts.MOST_SERIES:
            pairs = [
                charts.against(f, cost, name, label=name)
                for name, e, f in named
                if (cost := e.figures[column.name])
            ]
            limit = bounds.at_least if bounds.at_most is None else bounds.at_most
            if pairs:
                spec = charts.scatter(pairs, column.title, first.title, limit)
                return [
                    *found,
                    Chart(
                        f"{first.title} against {column.title}", f"{note} The dashed line is the limit.", spec
                    ),
                ]
    return found
