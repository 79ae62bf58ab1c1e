"""A verdict in plain words, with its evidence."""

from collections.abc import Mapping
from typing import Any

from steering_harness.stats.verdicts import LEVEL, MIN_DIRECTIONS

Row = Mapping[str, Any]


def in_words(row: Row) -> str:
    evidence, metric = row["evidence"], row["metric"]
    if row["reason"] == "no_headroom":
        return f"Unsteered, {metric} is {evidence['clean']:.3g}, with no room to {evidence['expected']}."
    if row["reason"] == "degraded" and evidence["degraded_strengths"]:
        return "Text degrades at the weakest strength."
    if row["reason"] == "degraded":
        return "No candidate passed the coherence guard."
    if evidence["effect"]["value"] is None:
        return "No trial could be scored."
    if evidence["within_margin"]:
        return f"{_no_effect(metric, evidence)} {_decoding(evidence)}, and {_positive_control(evidence)}."
    return _effect(metric, row["verdict"], evidence)


def _effect(metric: str, verdict: str, evidence: Row) -> str:
    effect, margin = evidence["effect"], evidence["margin"]
    interval = "" if effect["ci_low"] is None else f" [{effect['ci_low']:+.3g}, {effect['ci_high']:+.3g}]"
    change = f"{effect['value']:+.3g}{interval} from {evidence['clean']:.3g}"
    said = f"At strength {evidence['strength']:g}, {metric} changes by {change}"
    if effect["p_holm"] > LEVEL or abs(effect["value"]) < margin:
        return f"{said}. That shows neither an effect nor that there is none beyond ±{margin:.3g}."
    if (effect["value"] > 0) != (evidence["expected"] == "rise"):
        said += ", against the expected direction"
    random = evidence.get("random", {"directions": 1})
    if random["directions"] < MIN_DIRECTIONS:
        return f"{said}, but a verdict needs {MIN_DIRECTIONS} random directions."
    others = f"{random['directions']} random directions change it by {random['mean']:+.3g}"
    p = f"p = {evidence['beyond_random']['p_holm']:.2g}"
    endings = {"lever": f"clearly less ({p})", "artefact": "much the same"}
    ending = endings.get(verdict, f"which is not shown to be less ({p})")
    return f"{said}. {others} (spread {random['spread']:.2g}), {ending}."


def _no_effect(metric: str, evidence: Row) -> str:
    end = "beyond which text degrades" if evidence["degraded_strengths"] else "the strongest that was tried"
    strength, margin = evidence["strengths"][-1], evidence["margin"]
    return f"Up to strength {strength:g}, {end}, {metric} stays within ±{margin:.3g} of clean."


def _decoding(evidence: Row) -> str:
    if evidence["auc"] is None:
        return "A readout must be decodable, which was not measured"
    state = "decodable" if evidence["decodable"] else "not shown to be decodable"
    return f"The direction is {state} (AUC {evidence['auc']['value']:.2f})"


def _positive_control(evidence: Row) -> str:
    if evidence["positive_control"] is None:
        return "there is no positive control"
    state = "works" if evidence["positive_control_works"] else "does not work"
    return f"the positive control {evidence['positive_control']} {state}"
