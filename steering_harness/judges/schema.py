"""The keys that every kind of judge has."""

from abc import abstractmethod
from typing import Annotated, Any

from pydantic import AfterValidator

from steering_harness.errors import unknown
from steering_harness.files.schema import Name, OneOrMore, Schema
from steering_harness.files.templates import variables
from steering_harness.judges.protocol import Case, Judge
from steering_harness.judges.services import Services

_VARIABLES = list(Case("", "", ("",)).variables())


def _case_template(template: str) -> str:
    for name in sorted(variables(template) - set(_VARIABLES)):
        raise ValueError(unknown("variable", name, _VARIABLES))
    return template


CaseTemplate = Annotated[str, AfterValidator(_case_template)]


class JudgeSpec(Schema):
    judge: Name
    type: str
    summary: str | None = None
    check: OneOrMore[str] = []
    """Files of labelled replies, for `steer-eval judge --check`."""
    metadata: dict[str, Any] = {}

    @abstractmethod
    def build(self, services: Services) -> Judge[Any]:
        """Must be quick: `validate` calls it. Heavy work waits for `prepare` or `decide`."""
