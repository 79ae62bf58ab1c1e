"""The keys of a task's `analyses`: named steps that add figures which no single trial gives."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, PositiveInt

from steering_harness.base.errors import unknown
from steering_harness.base.schema import Name, OneOrMore, Schema
from steering_harness.files.data_schema import TextQuery

METHOD_COSINE = "cosine_to_mean_diff"


class Discrimination(Schema):
    analysis: Literal["discrimination"]
    metric: str


class Correlation(Schema):
    analysis: Literal["correlation"]
    metrics: tuple[str, str]
    across: Literal["layer", "strength", "norm_scale", "operator", "positions", "method", "adapter_scale"]


class MethodCosine(Schema):
    analysis: Literal["method_cosine"]


class Geometry(Schema):
    analysis: Literal["rotation", "affine_fit", "direction_injection"]


class HeadAblation(Schema):
    analysis: Literal["head_ablation"]
    metric: str = "log_odds"
    counts: OneOrMore[PositiveInt] = [1, 2, 4, 8, 16]


class AgainstClean(Schema):
    analysis: Literal["difference", "ratio"]
    metric: str


class ReplyChange(Schema):
    analysis: Literal["reply_change"]


class WhereClean(Schema):
    analysis: Literal["where_clean"]
    metric: str
    name: Name


class UnlessClean(Schema):
    analysis: Literal["unless_clean"]
    metric: str
    otherwise: str | None = None
    """For a judge that lacks `metric`."""


class Decodability(Schema):
    analysis: Literal["decodability"]
    positive: TextQuery
    negative: TextQuery


class Norms(Schema):
    analysis: Literal["norms"]


class Probes(Schema):
    analysis: Literal["probes"]


FITTED = Geometry, HeadAblation, Probes
"""These fit or pick something, on the documents of `training_split`."""

_AnyAnalysis = (
    Discrimination
    | Correlation
    | MethodCosine
    | Geometry
    | HeadAblation
    | AgainstClean
    | ReplyChange
    | WhereClean
    | UnlessClean
    | Decodability
    | Norms
    | Probes
)
_NAMES = [name for kind in get_args(_AnyAnalysis) for name in get_args(kind.__annotations__["analysis"])]


def _named(value: Any) -> Any:
    value = {"analysis": value} if isinstance(value, str) else value
    if isinstance(value, dict) and value.get("analysis") not in _NAMES:
        raise ValueError(unknown("analysis", str(value.get("analysis")), _NAMES))
    return value


Analysis = Annotated[_AnyAnalysis, Field(discriminator="analysis"), BeforeValidator(_named)]
