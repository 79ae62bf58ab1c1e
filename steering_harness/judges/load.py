"""Builds a judge from its YAML definition."""

import importlib

from steering_harness.base.errors import InputError, about, unknown
from steering_harness.files.catalog import Catalog
from steering_harness.files.definition import Definition
from steering_harness.judges.runner import JudgeRunner
from steering_harness.judges.schema import JudgeSpec
from steering_harness.judges.services import Services

# Named rather than imported, so that a run imports only the kinds that it uses.
TYPES = {
    "detection": "detection.DetectionSpec",
    "refusal": "refusal.RefusalSpec",
    "answer": "answer.AnswerSpec",
    "pattern": "surface.PatternSpec",
    "coherence": "measures.CoherenceSpec",
    "language": "measures.LanguageSpec",
    "length": "measures.LengthSpec",
    "classifier": "classifier.ClassifierSpec",
    "outcome": "outcome.OutcomeSpec",
    "llm": "llm.rubric.RubricSpec",
}


def judge_definition(catalog: Catalog, name: str, inside: tuple[str, ...] = ()) -> Definition:
    """With the keys of the judge that it is `like` under its own."""
    if name in inside:
        raise InputError(f"judge {name!r} is like itself")
    definition = catalog.get("judge", name)
    if (model := definition.get("like")) is None:
        return definition
    with about(definition.place("like")):
        inherited = judge_definition(catalog, str(model), (*inside, name))
    # With patterns or a model of its own, a judge may read any language.
    if not {"patterns", "pattern", "model"}.isdisjoint(definition.data):
        inherited = inherited.without("english_only")
    return inherited.under(definition, drop="like")


def load_judge(definition: Definition, services: Services | None = None) -> JudgeRunner:
    kind = definition.get("type")
    if kind is None:
        raise InputError(f"{definition.place()}: the key 'type' is missing; known: {', '.join(TYPES)}")
    if str(kind) not in TYPES:
        raise InputError(f"{definition.place('type')}: {unknown('judge type', str(kind), TYPES)}")
    module, _, class_name = TYPES[kind].rpartition(".")
    spec: JudgeSpec = definition.parse(
        getattr(importlib.import_module(f"{__package__}.{module}"), class_name)
    )
    services = services or Services()
    return JudgeRunner(spec.build(services), definition.data, services)
