"""The keys of tasks and groups that say how they are summarised."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from steering_harness.base.schema import Name, OneOrMore, Schema, Sweep, fault_at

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


class Aggregate(Schema):
    metric: str
    name: str | None = None
    arm: str | None = None
    task: str | None = None
    aggregation: Literal["mean"] = "mean"
    weight_by_size: bool = True
    filter_list: OneOrMore[str] | None = None


class TradeoffRules(Schema):
    """An effect against its costs. A limit is the budget, and a cost with none is only shown."""

    effect: Sweep[str]
    at_most: dict[str, float | None] = {}
    at_least: dict[str, float | None] = {}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        for metric in sorted(set(self.at_most) & set(self.at_least)):
            raise fault_at(
                ("at_least", metric), f"{metric} is under at_most too, but a cost is better one way"
            )
        return self
