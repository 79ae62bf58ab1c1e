"""Which way a figure must move to have become worse."""

import re

from steering_harness.judges.protocol import INCOHERENT
from steering_harness.results.samples import Row

_OF_QUALITY = {
    **dict.fromkeys(("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match", "f1", "mcc"), True),
    **dict.fromkeys(("bleu", "chrf", "coherent", "correct"), True),
    **dict.fromkeys(("perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte"), False),
    **dict.fromkeys(("brier_score", "ter", INCOHERENT), False),
}
_DERIVED = re.compile(r"(_difference|_ratio|_if_[\w.-]+)?(,.*)?$")


def higher_is_better(results: Row, task: str, figure: Row) -> bool | None:
    """None if neither is, so that any change counts."""
    config, metric = results["configs"][task], _DERIVED.sub("", figure["metric"], count=1)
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
