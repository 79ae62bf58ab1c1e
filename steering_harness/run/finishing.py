"""From scored samples to results on disk. A rescored run ends here too."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from steering_harness.analyses.task_analyses import TaskAnalyses
from steering_harness.base.errors import about
from steering_harness.base.folders import write_whole
from steering_harness.base.progress import notify
from steering_harness.reports.run_report import run_page
from steering_harness.results.estimates import MetricSpec
from steering_harness.results.run_record import FORMAT_VERSION, Manifest, Provenance, RunRecord, Summary
from steering_harness.results.samples import Sample
from steering_harness.results.store import report_name
from steering_harness.run.sample_store import SampleStore


def count_samples(store: SampleStore, analyses: Mapping[str, TaskAnalyses]) -> None:
    """Notes what the tasks' masks and subsets make of each sample, and saves the samples for good."""
    for task, own in store.samples.items():
        with about(f"task {task}"):
            store.samples[task] = analyses[task].counted(own)
    store.save()


def final_specs(
    specs: Sequence[MetricSpec], samples: Sequence[Sample], analyses: TaskAnalyses
) -> list[MetricSpec]:
    """A metric with other scores than 0 and 1 is no rate in any part of its task either."""

    def is_scale(spec: MetricSpec) -> bool:
        scores = (sample.scores.get(spec.name) for sample in samples)
        return spec.is_scale or (
            spec.aggregation is None and any(each not in (0, 1, None) for each in scores)
        )

    return analyses.with_subsets(
        [MetricSpec(name=each.name, is_scale=is_scale(each), aggregation=each.aggregation) for each in specs]
    )


def record_of(manifest: Manifest, summary: Summary, provenance: Provenance) -> RunRecord:
    return RunRecord(format_version=FORMAT_VERSION, **dict(summary), **dict(manifest), **dict(provenance))


def saved(run: RunRecord, store: SampleStore, cache_dir: Path | None) -> RunRecord:
    """With the names of its other files, if it has any."""
    if store.files:
        path, run = store.files.write_results(run)
        notify(f"Wrote {path}")
        write_whole(page := path.with_name(report_name(path)), [run_page(run, store.samples, cache_dir)])
        notify(f"Wrote {page}")
    return run
