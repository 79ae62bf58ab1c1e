"""A sample: one document under one condition, with the model's answer and its scores."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, slots=True, kw_only=True)
class Sample:
    doc_id: int
    doc: dict[str, Any]
    arm: str
    axes: dict[str, Any]
    repeat: int
    trial: str
    """Equal for samples that asked the model exactly the same, which are one observation."""
    cluster: str
    """Equal for samples that are not independent."""
    prompt: str
    targets: list[str]
    aliases: list[str]
    response: str | None = None
    loglikelihoods: list[float] | None = None
    scores: dict[str, Any]
    reasons: dict[str, str] = field(default_factory=dict)

    def row(self) -> dict[str, Any]:
        """As a samples file holds it."""
        answer = (
            {"loglikelihoods": self.loglikelihoods} if self.response is None else {"response": self.response}
        )
        return {
            "doc_id": self.doc_id,
            "doc": self.doc,
            "arm": self.arm,
            **self.axes,
            "repeat": self.repeat,
            "prompt": self.prompt,
            **answer,
            "targets": self.targets,
            "aliases": self.aliases,
            "scores": self.scores,
            "reasons": self.reasons,
            "trial": self.trial,
            "cluster": self.cluster,
        }


def axis_text(value: object) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
