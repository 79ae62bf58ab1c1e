"""The columns that follow from a table's feature settings, and the check that two such settings agree."""

from collections.abc import Mapping
from typing import Any

from steering_harness.base.errors import InputError
from steering_harness.predictor.features import FeatureColumn, columns
from steering_harness.reports.facts import adapter_hash
from steering_harness.results.axes import Axes
from steering_harness.results.predictor_metrics import FeatureSettings
from steering_harness.results.provenance import ModelRecord
from steering_harness.results.recorded_code import recorded_code
from steering_harness.tasks.schema.features import Features


class FeatureSchema(FeatureSettings):
    @staticmethod
    def of_run(
        model: ModelRecord, axes: Axes, steering: Mapping[str, Any], features: Features
    ) -> "FeatureSchema":
        """For one condition. `steering` is the task's block, as a run records it."""
        if not isinstance(axes.layer, int):
            raise InputError(f"features need one steered layer, not {axes.layer}")
        edits = {
            code.name: f"{code.name} ({code.hash[:8]})" for code in recorded_code(steering.get("operator"))
        }
        return FeatureSchema(
            replay="exact",
            model=model.name,
            revision=model.revision,
            adapter=adapter_hash(model),
            adapter_scale=axes.adapter_scale,
            layer=axes.layer,
            operator=edits.get(str(axes.operator), str(axes.operator)),
            scale=str(axes.scale),
            positions=str(axes.positions),
            tokens=tuple(features.tokens),
            layers=features.blocks(axes.layer, model.blocks),
        )

    @property
    def columns(self) -> list[FeatureColumn]:
        return columns(self.tokens, self.layers)

    @property
    def draft_tokens(self) -> int:
        return max(self.tokens) + 1

    def require_same(self, other: "FeatureSchema", own_name: str, other_name: str) -> None:
        """A model may have moved or been renamed, if its revision shows that it is the same."""
        is_same_model = self.revision == other.revision is not None
        for key in FeatureSettings.model_fields:
            own, theirs = getattr(self, key), getattr(other, key)
            if own != theirs and not (key == "model" and is_same_model):
                raise InputError(f"{own_name} is for {key} {own!r}, but {other_name} has {key} {theirs!r}")
