"""The Python entry point of `steer-eval report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from steering_harness.base.errors import InputError
from steering_harness.base.folders import make_writable, write_whole
from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.options import Places, ResultsOptions, comma_separated
from steering_harness.base.schema import parse_options
from steering_harness.reports.export import PlotFormat, save_plots
from steering_harness.reports.page import check_replaceable
from steering_harness.reports.predictor_report import predictor_page, predictor_sections
from steering_harness.reports.run_report import run_page, run_sections
from steering_harness.results.predictor_metrics import PredictorMetrics, saved_runs_and_metrics
from steering_harness.results.reading import read_samples
from steering_harness.results.run_record import RunRecord
from steering_harness.results.store import report_name


class _Options(ResultsOptions):
    plots: Annotated[list[PlotFormat], BeforeValidator(comma_separated)] = []


@rare_collections()
def write_reports(results: Places, **options: Any) -> list[Path]:
    """Write a page for each results file or predictor, beside it or under `output_path`."""
    settings = parse_options(_Options, {"results": results, **options})
    found = saved_runs_and_metrics(settings.results)
    pages = [(settings.output_path or path.parent) / report_name(path) for path in found]
    _check_distinct(pages)
    for page in pages:
        check_replaceable(page)
    for (path, record), page in zip(found.items(), pages, strict=True):
        make_writable(page.parent, "the report")
        write_whole(page, [_page(path, record, settings.cache)])
        if settings.plots:
            sections = run_sections(record) if isinstance(record, RunRecord) else predictor_sections(record)
            save_plots(sections, page.with_name(page.stem.replace("report", "plots", 1)), settings.plots)
    return pages


def _page(path: Path, record: RunRecord | PredictorMetrics, cache_dir: Path | None) -> bytes:
    if isinstance(record, PredictorMetrics):
        return predictor_page(record, cache_dir)
    # Published results come without their samples.
    kept = [task for task, name in record.sample_files.items() if path.with_name(Path(name).name).exists()]
    return run_page(record, read_samples(path, record, only=kept), cache_dir)


def _check_distinct(pages: Sequence[Path]) -> None:
    for page in pages:
        if pages.count(page) > 1:
            raise InputError(f"two of these would both be written as {page}: report them one at a time")
