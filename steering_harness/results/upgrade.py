"""Reads format version 1, by working out from such a file what it did not record."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from steering_harness.engine.thinking_in_text import without_reasoning
from steering_harness.results.configs import TaskConfig
from steering_harness.results.estimates import OWN_CODE
from steering_harness.results.samples import Sample

_NO_MEANS = {
    *("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte"),
    *("bleu", "chrf", "ter", "f1", "mcc", "brier_score"),
    *("norm_cv_last", "norm_cv_all", "norm_cv_after_first"),
}


def upgraded_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """It lacked the `Manifest`'s own keys."""
    measured = [
        row for row in results["conditions"] if row["arm"] == "probe" or row["metric"] == "direction_auc"
    ]
    metrics: dict[str, dict[str, Any]] = {task: {} for task in results["judged_metrics"]}
    for row in results["conditions"]:
        if (own := metrics.get(row["task"])) is not None and row["metric"] not in own:
            is_mean = _is_a_mean(row["metric"], results, row["task"])
            aggregation = None if is_mean else OWN_CODE
            own[row["metric"]] = {
                "name": row["metric"],
                "is_scale": not row["is_rate"],
                "aggregation": aggregation,
            }
    added = {
        "metrics": {task: list(own.values()) for task, own in metrics.items()},
        "measured": measured,
        "removing_operators": ["ablate", "ablate_renorm"],
    }
    return added | dict(results)


def _is_a_mean(name: str, results: Mapping[str, Any], task: str) -> bool:
    metric, listed = name.partition(",")[0], results["configs"][task]["metric_list"] or []
    stated = {entry["metric"]: entry["aggregation"] for entry in listed}.get(metric)
    return name in results["judged_metrics"][task] or (
        stated == "mean" if stated else metric not in _NO_MEANS
    )


def upgraded_sample(row: dict[str, Any]) -> dict[str, Any]:
    """It kept neither the answer nor the tokens."""
    if "response" in row and "answer" not in row:
        return row | {"answer": without_reasoning(row["prompt"], row["response"])}
    return row


def without_mask_scores(config: TaskConfig, sample: Sample) -> Sample:
    """It wrote what `where_clean` and `unless_clean` make of the scores into the samples themselves."""
    subsets = [f"_if_{each.options['name']}" for each in config.analyses if each.analysis == "where_clean"]
    parts = (name.partition(",") for name in sample.scores)
    added = {f"{name}{subset}{comma}{rest}" for name, comma, rest in parts for subset in subsets}
    return replace(
        sample,
        scores={name: score for name, score in sample.scores.items() if name not in added},
        reasons={key: text for key, text in sample.reasons.items() if key.split(":")[0] != "unless_clean"},
    )
