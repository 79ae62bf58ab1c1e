"""The keys by which a task picks its setting on other documents, and reaches verdicts."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from steering_harness.base.schema import Name, Schema, fault_at

Share = Annotated[float, Field(ge=0, lt=1)]


class Select(Schema):
    task: Name
    axis: Literal["layer", "strength"] = "layer"
    metric: str
    pick: Literal["highest", "lowest"] = "highest"
    max_incoherent: Share = 0.2


class VerdictRules(Schema):
    metric: str | None = None
    expect: Literal["raises", "lowers"] = "raises"
    range: tuple[float, float] | None = None
    margin: PositiveFloat | None = None
    by: str | None = None
    max_incoherent: Share = 0.2
    min_auc: Annotated[float, Field(ge=0.5, lt=1)] = 0.7
    positive_control: Name | None = None

    @model_validator(mode="after")
    def _range_ascends(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise fault_at(("range",), "give the lowest score, and then the highest")
        return self
