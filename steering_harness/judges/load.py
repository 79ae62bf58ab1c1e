"""Builds a judge from its YAML definition."""

from collections.abc import Mapping

from steering_harness.errors import InputError, unknown
from steering_harness.files.definition import Definition
from steering_harness.judges.answers import AnswerJudge
from steering_harness.judges.detection import DetectionSpec
from steering_harness.judges.protocol import Judge
from steering_harness.judges.schema import JudgeSpec

TYPES: Mapping[str, type[JudgeSpec]] = {"detection": DetectionSpec}


def load_judge(definition: Definition) -> Judge:
    kind = definition.get("type")
    if kind is None:
        raise InputError(f"{definition.place()}: the key 'type' is missing; known: {', '.join(TYPES)}")
    if str(kind) not in TYPES:
        raise InputError(f"{definition.place('type')}: {unknown('judge type', str(kind), TYPES)}")
    return AnswerJudge(definition.parse(TYPES[kind]).build())
