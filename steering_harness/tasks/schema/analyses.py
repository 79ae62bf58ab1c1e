"""An entry of a task's `analyses`. The analysis itself checks its options."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from steering_harness.plugins.function import Function


class AnalysisEntry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True, arbitrary_types_allowed=True)

    analysis: str | Function

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @model_validator(mode="before")
    @classmethod
    def _named_alone(cls, data: Any) -> Any:
        return {"analysis": data} if isinstance(data, str | Function) else data
