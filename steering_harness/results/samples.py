"""A sample: one document under one condition, with the model's answer and its scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from steering_harness.engine.thinking_in_text import without_reasoning
from steering_harness.results.traces import Trace

NOT_FINITE = "the model's output held NaN or infinity"
NO_ANSWER = "the reply ends inside its thinking"
"""These two stand in a sample's reasons, under `model`."""

_OF_ANALYSES = "read_layer", "ablated_heads"
"""Only the samples that an analysis adds have these."""
_OF_STEERING = "layer", "operator", "strength", "scale", "norm_scale", "positions", "site", "method"
AXES = *_OF_STEERING, "adapter_scale", "direction", *_OF_ANALYSES
ACHIEVED = "coefficient", "concept_score", "norm_ratio"
_NAMES = {"operator": "", "method": "", "concept_score": "concept score", "kl": "KL"}

Row = Mapping[str, Any]
"""Part of a results file, such as one figure or one task's configuration."""

JudgedMetrics = dict[str, Sequence[str]]
"""Reported name -> the judge, and its own name for the metric."""


@dataclass(eq=False, slots=True, kw_only=True)
class Sample:
    doc_id: int
    doc: dict[str, Any]
    arm: str
    axes: dict[str, Any]
    repeat: int
    draw: int | None = None
    """Which random direction this is, where they are spread over the documents."""
    trial: str
    """Equal for samples that asked the model exactly the same, which are one observation."""
    cluster: str
    """Equal for samples that are not independent."""
    prompt: str
    question: str
    targets: list[str]
    aliases: list[str]
    response: str | None = None
    """The whole reply, with its thinking."""
    answer: str | None = None
    """What is scored: the reply less its thinking, or None if it ended inside that."""
    stop_reason: str | None = None
    thinking_cut: bool = False
    loglikelihoods: list[float] | None = None
    scores: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)
    achieved: dict[str, float | None] = field(default_factory=dict)
    """The operator's strength, and what it did on average to the steered tokens' states."""
    trace: Trace | None = None
    """Kept in a file of its own."""

    @property
    def is_broken(self) -> bool:
        """Whether the model's output was not finite, which leaves nothing to score."""
        return self.reasons.get("model") == NOT_FINITE

    @property
    def has_answer(self) -> bool:
        return self.answer is not None and not self.is_broken

    @staticmethod
    def from_row(row: dict[str, Any]) -> "Sample":
        rest = {key: value for key, value in row.items() if key not in AXES}
        if "response" in row and "answer" not in row:
            # Format version 1 kept neither the answer nor the tokens.
            rest["answer"] = without_reasoning(row["prompt"], row["response"])
        return Sample(axes={axis: row[axis] for axis in AXES if axis in row}, **rest)

    def row(self) -> dict[str, Any]:
        """As a samples file holds it."""
        output: dict[str, Any] = {"loglikelihoods": self.loglikelihoods}
        if self.response is not None:
            output = {
                "response": self.response,
                "answer": self.answer,
                "stop_reason": self.stop_reason,
                "thinking_cut": self.thinking_cut,
            }
        return {
            "doc_id": self.doc_id,
            "doc": self.doc,
            "arm": self.arm,
            **self.axes,
            "repeat": self.repeat,
            "draw": self.draw,
            "prompt": self.prompt,
            "question": self.question,
            **output,
            "targets": self.targets,
            "aliases": self.aliases,
            "scores": self.scores,
            "reasons": self.reasons,
            "achieved": self.achieved,
            "trial": self.trial,
            "cluster": self.cluster,
        }


def axis_text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def varying_axes(rows: Sequence[Row]) -> list[str]:
    """A clean arm's strength of 0 is no point of a sweep."""
    steered = [row for row in rows if row.get("layer") is not None]
    return [
        a for a in AXES if len({row.get(a) for row in (steered if a == "strength" else rows)} - {None}) > 1
    ]


def setting_text(row: Row, axes: Iterable[str]) -> str:
    """As in `layer 12, rotate, strength 2`. A name speaks for itself."""
    names = _NAMES | {"strength": _NAMES.get(str(row.get("scale")), "strength")}
    values = [
        (names.get(axis, axis.replace("_", " ")), row[axis]) for axis in axes if row.get(axis) is not None
    ]
    return ", ".join(f"{name} {axis_text(value)}".strip() for name, value in values)
