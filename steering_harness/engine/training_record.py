"""What `steer-eval train` writes beside an adapter, so that evaluation knows how it was trained."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from steering_harness.base.errors import InputError

FILE = "training_record.json"
FORMAT_VERSION = 1


class _Versioned(BaseModel):
    format_version: int


class TrainingRecord(_Versioned):
    format_version: int = FORMAT_VERSION
    model: str
    model_revision: str
    layer: int
    positions: str
    prompt_format: str
    concepts: list[str]
    """Every word whose vector was injected, or that a reply named."""
    questions: list[str] = []
    provenance: dict[str, Any] = {}


def read_record(folder: Path) -> TrainingRecord | None:
    if not (path := folder / FILE).exists():
        return None
    try:
        text = path.read_bytes()
        if (version := _Versioned.model_validate_json(text).format_version) != FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}: upgrade steer-eval to read it")
        return TrainingRecord.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(" ".join(map(str, [f"{path} is damaged:", *fault["loc"], fault["msg"]]))) from None
