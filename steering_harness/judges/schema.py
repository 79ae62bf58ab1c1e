"""The keys that every kind of judge has."""

from abc import abstractmethod
from typing import Annotated, Any

from steering_harness.base.schema import Name, OneOrMore, Schema
from steering_harness.files.templates import using_only
from steering_harness.judges.protocol import Case, Judge
from steering_harness.judges.services import Services

CaseTemplate = Annotated[str, using_only(Case("", ("",)).variables())]


class JudgeSpec(Schema):
    judge: Name
    type: str
    summary: str | None = None
    check: OneOrMore[str] = []
    """Files of labelled replies, for `steer-eval judge --check`."""
    sought: OneOrMore[str] = []
    """The metrics that steering is meant to raise, for `steer-eval compare`."""
    metadata: dict[str, Any] = {}

    @abstractmethod
    def build(self, services: Services) -> Judge[Any]:
        """Must be quick: `validate` calls it. Heavy work waits for `prepare` or `decide`."""
