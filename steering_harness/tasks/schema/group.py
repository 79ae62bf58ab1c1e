"""The keys of a group file."""

from typing import Any

from steering_harness.base.schema import Name, OneOrMore, Schema, Sweep
from steering_harness.results.rules import Aggregate, TradeoffRules
from steering_harness.tasks.schema.steering import Headline


class GroupSpec(Schema):
    group: Name
    group_alias: str | None = None
    summary: str | None = None
    meanings: dict[str, str] = {}
    tag: OneOrMore[Name] = []
    task: Sweep[str]
    aggregate_metric_list: OneOrMore[Aggregate] = []
    tradeoff: TradeoffRules | None = None
    headline: Headline = {}
    metadata: dict[str, Any] = {}
