"""The statistics that each task and group reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from steering_harness.results.configs import GroupConfig
from steering_harness.results.rules import Aggregate
from steering_harness.results.run_record import Layout
from steering_harness.summary.aggregations import Aggregation
from steering_harness.summary.statistic import Statistic

Statistics = Mapping[str, Sequence[Statistic]]
"""By task or group."""


def with_groups(layout: Layout, of_tasks: Statistics) -> Statistics:
    return {
        name: list(
            _pooled(config.aggregate_metric_list, {task: of_tasks[task] for task in layout.tasks_of(name)})
        )
        if isinstance(config, GroupConfig)
        else of_tasks[name]
        for name, config in layout.configs.items()
    }


def _pooled(aggregates: Iterable[Aggregate], of_tasks: Statistics) -> Iterator[Statistic]:
    """A group pools a metric under each filter that it lists, and from each judge that gives it."""
    by_metric: dict[str, Statistic] = {}
    aggregations: dict[str, dict[str, Aggregation]] = defaultdict(dict)
    for task, own in of_tasks.items():
        for statistic in own:
            aggregations[statistic.metric][task] = statistic.aggregation or fmean
            if statistic.aggregation or statistic.metric not in by_metric:
                by_metric[statistic.metric] = statistic
    for entry in aggregates:
        for metric, statistic in by_metric.items():
            unfiltered, _, filter_name = metric.partition(",")
            is_listed = not entry.filter_list or (filter_name or "none") in entry.filter_list
            if unfiltered.partition(":")[0] == entry.metric and is_listed:
                yield replace(
                    statistic,
                    reported_as=(entry.name or entry.metric) + metric.removeprefix(entry.metric),
                    arm=entry.arm,
                    task=entry.task,
                    by_task=aggregations[metric],
                    weight_by_size=entry.weight_by_size,
                )
