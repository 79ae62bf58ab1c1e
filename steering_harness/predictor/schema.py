"""What a table of features was measured on. A predictor works only where all of this is the same."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from steering_harness.base.errors import InputError
from steering_harness.predictor.features import FeatureColumn, columns
from steering_harness.reports.facts import adapter_hash
from steering_harness.results.samples import Row
from steering_harness.tasks.schema.features import Features


class FeatureSchema(BaseModel):
    model_config = ConfigDict(frozen=True)

    replay: Literal["exact", "study"]
    """The study's replay tokenises the text anew, without its chat template, so its features differ."""
    model: str
    revision: str | None = None
    adapter: str | None = None
    adapter_scale: float | None = None
    layer: int
    operator: str = "add"
    scale: str = "raw"
    positions: str = "all"
    tokens: tuple[int, ...] = Field(min_length=2)
    layers: tuple[int, ...] = Field(min_length=2)

    @staticmethod
    def of_run(model: Row, axes: Row, features: Features) -> "FeatureSchema":
        """From a results file's record of its model, and one condition."""
        return FeatureSchema(
            replay="exact",
            model=model["name"],
            revision=model["revision"],
            adapter=adapter_hash(model),
            tokens=tuple(features.tokens),
            layers=features.blocks(axes["layer"], model["blocks"]),
            **{key: axes[key] for key in ("adapter_scale", "layer", "operator", "scale", "positions")},
        )

    @property
    def columns(self) -> list[FeatureColumn]:
        return columns(self.tokens, self.layers)

    @property
    def draft_tokens(self) -> int:
        return max(self.tokens) + 1

    def require_same(self, other: "FeatureSchema", own_name: str, other_name: str) -> None:
        """A model may have moved or been renamed, if its revision shows that it is the same."""
        for key, value in self:
            if value != getattr(other, key) and not (
                key == "model" and self.revision == other.revision is not None
            ):
                raise InputError(
                    f"{own_name} is for {key} {value!r}, but {other_name} has {key} {getattr(other, key)!r}"
                )
