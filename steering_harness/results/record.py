"""The bases of the records in a results file."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from steering_harness.results.axes import Axes


class Record(BaseModel):
    """It is written as it was read: keys that it does not declare stay, and those it lacked are not added."""

    model_config = ConfigDict(
        frozen=True, extra="allow", defer_build=True, validate_by_name=True, serialize_by_alias=True
    )

    def as_saved(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def changed(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class AtCondition(Record):
    """A record about one arm under one condition. A file has its axes among its other keys."""

    arm: str
    axes: Axes

    @model_validator(mode="before")
    @classmethod
    def _gather_axes(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or "axes" in data:
            return data
        fields = cls.__pydantic_fields__
        axes = {key: value for key, value in data.items() if key not in fields}
        return {key: value for key, value in data.items() if key in fields} | {"axes": axes}

    @model_serializer(mode="wrap")
    def _spread_axes(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = dump(self)
        first = {key: fields.pop(key) for key in ("task", "arm") if key in fields}
        return {**first, **fields.pop("axes"), **fields}
