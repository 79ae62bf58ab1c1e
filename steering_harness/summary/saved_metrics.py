"""A saved run's measures, as far as its files tell them without the model or the task's code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from steering_harness.analyses.kinds._against_clean import AGAINST_CLEAN
from steering_harness.results.metric_spec import SCORED_IN_PARTS, MetricSpec, paired_name
from steering_harness.results.samples import Row, Sample
from steering_harness.summary.masks import with_subsets
from steering_harness.summary.summarising import subjects_of
from steering_harness.summary.verdicts import DIRECTION_AUC


@dataclass(frozen=True)
class SavedMetrics:
    means: dict[str, list[MetricSpec]]
    others: dict[str, list[MetricSpec]]
    """These lack their aggregations, which are lm-eval's or the task's own code."""

    @staticmethod
    def of(results: Row, samples: Mapping[str, Sequence[Sample]]) -> "SavedMetrics":
        """Without the judges' measures."""
        names = {
            task: dict.fromkeys(
                name for each in own for name in each.scores if name not in results["judged_metrics"][task]
            )
            for task, own in samples.items()
        }
        # A group pools a name over its tasks, so it is a mean in all of them or in none.
        others = {
            name
            for task, own in names.items()
            for name in own
            if not _is_a_mean(name, results["configs"][task], samples[task])
        }
        return SavedMetrics(
            {
                task: [saved_metric_spec(results, task, name) for name in own if name not in others]
                for task, own in names.items()
            },
            {task: [MetricSpec(name, name) for name in own if name in others] for task, own in names.items()},
        )

    def kept_figures(self, results: Row) -> list[Row]:
        """Those that cannot be computed again: the ones that are no means, and the probes'."""
        others = {task: with_subsets(results["configs"][task], own) for task, own in self.others.items()}
        kept = set()
        for name, subject in subjects_of(results, others).items():
            own = {metric_spec.name for metric_spec in subject.metric_specs}
            paired = [
                each for each in subject.config.get("analyses", []) if each["analysis"] in AGAINST_CLEAN
            ]
            own |= {paired_name(each) for each in paired if each.get("metric") in own}
            kept |= {(name, metric) for metric in (*own, DIRECTION_AUC)}
        return [
            row
            for row in results["conditions"]
            if (row["task"], row["metric"]) in kept or row["arm"] == "probe"
        ]


def saved_metric_spec(results: Row, task: str, name: str) -> MetricSpec:
    figures = (row for row in results["conditions"] if (row["task"], row["metric"]) == (task, name))
    return MetricSpec(name, name, is_scale=not any(row["is_rate"] for row in figures))


def _is_a_mean(name: str, config: Row, samples: Sequence[Sample]) -> bool:
    metric = name.partition(",")[0]
    stated = {entry["metric"]: entry["aggregation"] for entry in config["metric_list"] or []}.get(metric)
    is_so_named = stated == "mean" if stated else metric not in ("perplexity", *SCORED_IN_PARTS)
    return is_so_named and all(isinstance(each.scores.get(name), int | float | None) for each in samples)
