"""Which way a figure must move to have become worse."""

from collections.abc import Container

from steering_harness.judges.protocol import INCOHERENT
from steering_harness.results.samples import Row
from steering_harness.summary.masks import WHERE_CLEAN, subset_name

_OF_QUALITY = {
    **dict.fromkeys(("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match", "f1", "mcc"), True),
    **dict.fromkeys(("bleu", "chrf", "coherent", "correct"), True),
    **dict.fromkeys(("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte"), False),
    **dict.fromkeys(("brier_score", "ter", INCOHERENT), False),
}


def higher_is_better(results: Row, task: str, figure: Row) -> bool | None:
    """None if neither is, so that any change counts."""
    config = results["configs"][task]
    metric = _source_of(figure["metric"].partition(",")[0], config, results["judged_metrics"][task])
    stated = {entry["metric"]: entry["higher_is_better"] for entry in config["metric_list"] or []}
    judge, own_name = results["judged_metrics"][task].get(metric, (None, metric))
    if stated.get(metric) is not None:
        return bool(stated[metric])
    sought = results["judges"][judge]["config"].get("sought", []) if judge else []
    if own_name in ([sought] if isinstance(sought, str) else sought):
        # What steering is meant to bring about is a false alarm where nothing real was injected.
        kinds = {control["name"]: control["like"] for control in config["controls"]}
        kind = kinds.get(figure["arm"], figure["arm"])
        return None if kind == "clean" and figure["arm"] != "clean" else bool(kind == "steered")
    return _OF_QUALITY.get(own_name)


def _source_of(name: str, config: Row, judged: Container[str]) -> str:
    """The metric from which an analysis derives this figure, or else the figure's own."""
    subsets = (subset_name("", each) for each in config["analyses"] if each["analysis"] == WHERE_CLEAN)
    for suffix in () if name in judged else ("_difference", "_ratio", *subsets):
        if name.endswith(suffix):
            return name.removesuffix(suffix)
    return name
