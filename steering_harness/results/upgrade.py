"""Reads format version 1, by working out from such a file what it did not record."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from steering_harness.engine.thinking_in_text import without_reasoning
from steering_harness.results.configs import TaskConfig
from steering_harness.results.estimates import OWN_CODE, SCORED_IN_PARTS, with_suffix
from steering_harness.results.samples import LEFT_OUT, Sample

_NO_MEANS = "perplexity", *SCORED_IN_PARTS, "norm_cv_last", "norm_cv_all", "norm_cv_after_first"


def upgraded_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """It lacked the keys by which a summary follows from the files alone."""
    rows = results["conditions"]
    metrics: dict[str, dict[str, Any]] = {task: {} for task in results["judged_metrics"]}
    for row in rows:
        task, name = row["task"], row["metric"]
        if task in metrics and name not in metrics[task]:
            aggregation = None if _is_a_mean(name, results, task) else OWN_CODE
            metrics[task][name] = {"name": name, "is_scale": not row["is_rate"], "aggregation": aggregation}
    added = {
        "metrics": {task: list(own.values()) for task, own in metrics.items()},
        "measured": [row for row in rows if row["arm"] == "probe" or row["metric"] == "direction_auc"],
        "steering_traits": {task: {"removing_operators": ["ablate", "ablate_renorm"]} for task in metrics},
    }
    return added | dict(results)


def _is_a_mean(name: str, results: Mapping[str, Any], task: str) -> bool:
    metric, listed = name.partition(",")[0], results["configs"][task]["metric_list"] or []
    stated = {entry["metric"]: entry["aggregation"] for entry in listed}.get(metric)
    return name in results["judged_metrics"][task] or (
        stated == "mean" if stated else metric not in _NO_MEANS
    )


def upgraded_sample(row: dict[str, Any]) -> dict[str, Any]:
    """It kept neither the answer nor the tokens, and named a reason for leaving out after its analysis."""
    reasons = {
        LEFT_OUT + key.removeprefix("unless_clean") if key.split(":")[0] == "unless_clean" else key: text
        for key, text in row["reasons"].items()
    }
    answer = {"answer": without_reasoning(row["prompt"], row["response"])} if "response" in row else {}
    return answer | row | {"reasons": reasons}


def as_scored(config: TaskConfig, sample: Sample) -> Sample:
    """Without what version 1 added to the samples themselves, where later ones have `counted`."""
    subsets = [each.options["name"] for each in config.analyses if each.analysis == "where_clean"]
    added = {with_suffix(name, f"_if_{subset}") for name in sample.scores for subset in subsets}
    return replace(
        sample,
        scores={name: score for name, score in sample.scores.items() if name not in added},
        reasons={key: text for key, text in sample.reasons.items() if key.split(":")[0] != LEFT_OUT},
        counted=None,
    )
