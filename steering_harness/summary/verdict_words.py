"""A verdict in plain words, with its evidence."""

from steering_harness.results.findings import Evidence
from steering_harness.stats.paired import LEVEL
from steering_harness.stats.verdicts import MIN_DIRECTIONS, Finding


def in_words(metric: str, finding: Finding, evidence: Evidence) -> str:
    said = _finding(metric, finding.verdict, finding.reason, evidence)
    if evidence.n_unscored:
        said += f" {evidence.n_unscored} of {evidence.n + evidence.n_unscored} trials are unscored."
    return said


def _finding(metric: str, verdict: str, reason: str | None, evidence: Evidence) -> str:
    if reason == "no_headroom":
        said = f"Unsteered, {metric} is {evidence.clean:.3g}, with no room to {evidence.expected}."
        return f"{said} {_change(metric, evidence)}." if _moves(evidence) else said
    if reason == "degraded" and evidence.degraded_strengths:
        return "Too many replies are incoherent, even at the weakest strength."
    if reason == "degraded":
        return "No candidate passed the coherence guard."
    if evidence.effect is None or evidence.effect.value is None or evidence.clean is None:
        return "No trial could be scored."
    if evidence.within_margin:
        return f"{_no_effect(metric, evidence)} {_decoding(evidence)}, and {_positive_control(evidence)}."
    if not _moves(evidence):
        p, margin = evidence.effect.p_holm, evidence.margin
        return (
            f"{_change(metric, evidence)} (corrected p = {p:.2g}, n = {evidence.n}). "
            f"That neither shows a change of {margin:.3g} or more, nor rules one out."
        )
    return f"{_change(metric, evidence)}. {_beside_random(verdict, evidence)}"


def _moves(evidence: Evidence) -> bool:
    p = evidence.effect.p_holm if evidence.effect else None
    return evidence.change != 0 and abs(evidence.change) >= evidence.margin and p is not None and p <= LEVEL


def _change(metric: str, evidence: Evidence) -> str:
    effect = evidence.effect
    assert effect is not None
    interval = "" if effect.ci_low is None else f" [{effect.ci_low:+.3g}, {effect.ci_high:+.3g}]"
    change = f"{effect.value:+.3g}{interval} from {evidence.clean:.3g}"
    is_contrary = _moves(evidence) and (evidence.change > 0) != (evidence.expected == "rise")
    return f"At strength {evidence.strength:g}, {metric} changes by {change}{', the other way' * is_contrary}"


def _beside_random(verdict: str, evidence: Evidence) -> str:
    random = evidence.random
    if random is None or evidence.beyond_random is None or random.directions < MIN_DIRECTIONS:
        return f"A verdict needs {MIN_DIRECTIONS} random directions."
    others = f"{random.directions} random directions change it by {random.mean:+.3g}"
    p = f"corrected p = {evidence.beyond_random.p_holm:.2g}"
    endings = {"lever": f"clearly less ({p})", "artefact": "so they do much of the same"}
    ending = endings.get(verdict, f"which is not shown to be less ({p})")
    garbled = f" {random.incoherent:.0%} of their replies are incoherent." * (random.incoherent > 0.2)
    spread = f" (standard deviation {random.spread:.2g})" if random.spread else ""
    return f"{others}{spread}, {ending}.{garbled}"


def _no_effect(metric: str, evidence: Evidence) -> str:
    end = "beyond which text degrades" if evidence.degraded_strengths else "the strongest that was tried"
    strength, margin = evidence.strengths[-1], evidence.margin
    return f"Up to strength {strength:g}, {end}, {metric} stays within ±{margin:.3g} of clean."


def _decoding(evidence: Evidence) -> str:
    if evidence.auc is None:
        return "A readout must be decodable, which was not measured"
    state = "decodable" if evidence.decodable else "not shown to be decodable"
    return f"The direction is {state} (AUC {evidence.auc.value:.2f})"


def _positive_control(evidence: Evidence) -> str:
    if evidence.positive_control is None:
        return "there is no positive control"
    state = "works" if evidence.positive_control_works else "is not shown to work"
    return f"the positive control {evidence.positive_control} {state}"
