"""Builds a judge from its YAML definition."""

from steering_harness.base.errors import InputError, about
from steering_harness.files.catalog import Catalog
from steering_harness.files.definition import Definition
from steering_harness.judges.runner import JudgeRunner
from steering_harness.judges.schema import JudgeSpec
from steering_harness.judges.services import Services
from steering_harness.plugins.registry import Registry

JUDGE_TYPES: Registry[type[JudgeSpec]] = Registry("judge type", f"{__package__}.types", lambda spec: spec)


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
        known = ", ".join(JUDGE_TYPES.shipped)
        raise InputError(f"{definition.place()}: the key 'type' is missing; known: {known}")
    with about(definition.place("type")):
        spec_type = JUDGE_TYPES.resolve(str(kind)).value
    services = services or Services()
    return JudgeRunner(definition.parse(spec_type).build(services), definition.data, services)
