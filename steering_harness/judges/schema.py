"""The keys that every kind of judge has."""

from abc import abstractmethod

from steering_harness.files.schema import Schema
from steering_harness.judges.protocol import Judge


class Metadata(Schema):
    version: int = 1


class JudgeSpec(Schema):
    judge: str
    type: str
    summary: str | None = None
    metadata: Metadata = Metadata.model_construct()

    @abstractmethod
    def build(self) -> Judge:
        """Must be quick: `validate` calls it. Heavy work waits for the first reply."""
