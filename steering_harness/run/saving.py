"""Writes the results of a run whose samples are saved, and then its page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from steering_harness.base.folders import write_whole
from steering_harness.base.progress import notify
from steering_harness.reports.run_report import run_page
from steering_harness.results.samples import Row, Sample
from steering_harness.results.store import RunFiles, report_name


def save_run(
    output: RunFiles, results: Row, samples: Mapping[str, Sequence[Sample]], cache_dir: Path | None
) -> None:
    path = output.write_results(results)
    notify(f"Wrote {path}")
    write_whole(page := path.with_name(report_name(path)), [run_page(results, samples, cache_dir)])
    notify(f"Wrote {page}")
