"""The summary of a saved run, from its files alone."""

from collections.abc import Mapping

from steering_harness.results.estimates import OWN_CODE, source_metric
from steering_harness.results.run_record import Manifest, RunRecord, Summary
from steering_harness.results.samples import Samples
from steering_harness.summary.groups import with_groups
from steering_harness.summary.statistic import Statistic
from steering_harness.summary.summarising import Analyses, summarise


def resummarise(run: RunRecord, samples: Samples, analyses: Mapping[str, Analyses]) -> Summary:
    """A figure whose aggregation the files do not name is kept as it was saved."""
    unrepeatable = unrepeatable_metrics(run)
    statistics = with_groups(run, {task: list(map(Statistic, own)) for task, own in unrepeatable.items()})
    names = {subject: {each.name for each in own} for subject, own in statistics.items()}
    kept = [row for row in run.conditions if names[row.task] & {row.metric, source_metric(row.metric)}]
    repeatable = {
        task: [spec for spec in own if spec.name not in names[task]] for task, own in run.metrics.items()
    }
    return summarise(run.changed(metrics=repeatable, measured=[*run.measured, *kept]), samples, analyses, {})


def unrepeatable_metrics(manifest: Manifest) -> dict[str, list[str]]:
    """By task. A group pools a name over its tasks, so what holds of it in one holds in all."""
    names = {spec.name for own in manifest.metrics.values() for spec in own if spec.aggregation == OWN_CODE}
    return {
        task: [
            spec.name for spec in own if spec.name in names and spec.name not in manifest.judged_metrics[task]
        ]
        for task, own in manifest.metrics.items()
    }
