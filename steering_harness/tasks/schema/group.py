"""The keys of a group file."""

from typing import Any, Literal, Self

from pydantic import model_validator

from steering_harness.base.schema import Name, OneOrMore, Schema, Sweep, fault_at
from steering_harness.tasks.schema.steering import Headline


class Aggregate(Schema):
    metric: str
    name: str | None = None
    arm: str | None = None
    task: str | None = None
    aggregation: Literal["mean"] = "mean"
    weight_by_size: bool = True
    filter_list: OneOrMore[str] | None = None


class Tradeoff(Schema):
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


class GroupSpec(Schema):
    group: Name
    group_alias: str | None = None
    summary: str | None = None
    meanings: dict[str, str] = {}
    tag: OneOrMore[Name] = []
    task: Sweep[str]
    aggregate_metric_list: OneOrMore[Aggregate] = []
    tradeoff: Tradeoff | None = None
    headline: Headline = {}
    metadata: dict[str, Any] = {}
