"""Builds a judge from its definition, whether its type is shipped or a user's."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, about, unknown
from steering_harness.files.catalog import Catalog, name_in
from steering_harness.files.definition import Definition
from steering_harness.files.yaml_values import Place
from steering_harness.judges.checked_judge import CheckedJudge
from steering_harness.judges.function_judge import FunctionJudge, parameters_of
from steering_harness.judges.protocol import CASE_VARIABLES, CommonKeys, Judge, JudgeSpec
from steering_harness.judges.runner import JudgeRunner
from steering_harness.judges.services import Services
from steering_harness.plugins.function import Function, blaming
from steering_harness.plugins.registry import Reference, Registry, installed

_RECORDED_LISTS = "metrics", "metrics_needing_target"

JudgeType = Callable[[Definition, Services], Judge[Any]]


def _as_judge_type(value: Any) -> JudgeType:
    if isinstance(value, type) and issubclass(value, JudgeSpec):
        return partial(_from_spec, value)
    if isinstance(value, type) and issubclass(value, Judge):
        return partial(_from_class, value)
    if isinstance(value, Judge):
        return partial(_from_class, lambda: value)
    if callable(value) and not isinstance(value, type):
        return partial(_from_function, value)
    kind = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
    raise InputError(f"it must be a function, a Judge, or a subclass of Judge or JudgeSpec, not {kind}")


JUDGE_TYPES = Registry("judge type", f"{__package__}.types", _as_judge_type)


def judge_reference(given: Reference | Definition) -> Reference:
    """An option may also give a judge's file or its keys, which the catalog then holds by name."""
    return given if isinstance(given, Function) else name_in(given, "judge")


def judge_definition(catalog: Catalog, reference: Reference, inside: tuple[str, ...] = ()) -> Definition:
    """With the keys of the judge that it is `like` under its own."""
    if isinstance(reference, Function):
        return _without_a_file(reference.name, reference)
    if reference in inside:
        raise InputError(f"judge {reference!r} is like itself")
    if not catalog.has("judge", reference):
        entry_points = [each.name for each in installed()]
        if reference in entry_points:
            return _without_a_file(reference, reference)
        raise catalog.not_found("judge", reference, catalog.names("judge"), entry_points)
    definition = catalog.get("judge", reference)
    if (like := definition.get("like")) is None:
        return definition
    with about(definition.place("like")):
        inherited = judge_definition(catalog, str(like), (*inside, reference))
    # With patterns or a model of its own, a judge may read any language.
    if not {"patterns", "pattern", "model"}.isdisjoint(definition.data):
        inherited = inherited.without("english_only")
    return inherited.under(definition, drop="like")


def _without_a_file(name: str, judge_type: Reference) -> Definition:
    return Definition({"judge": name, "type": judge_type}, {(): Place(f"judge {name}", Path())})


def load_judge(definition: Definition, services: Services | None = None) -> JudgeRunner:
    services, reference = services or Services(), definition.get("type")
    if reference is None:
        known = ", ".join(JUDGE_TYPES.shipped)
        raise InputError(f"{definition.place()}: the key 'type' is missing; known: {known}")
    with about(definition.place("type")):
        plugin = JUDGE_TYPES.resolve(JUDGE_TYPES.checked(reference))
    if plugin.is_shipped:
        return JudgeRunner(plugin.value(definition, services), definition.data, services)
    with blaming(f"{definition.place('type')}: {plugin.name}"):
        built = plugin.value(definition, services)
        with about(definition.place("type")):
            judge = CheckedJudge(built, plugin.name)
    # No definition can have such a type, so no results file can lead to this code. See `recorded_metrics`.
    recorded_type = {
        "name": plugin.name,
        "fingerprint": plugin.fingerprint,
        **{key: getattr(judge, key) for key in _RECORDED_LISTS},
    }
    return JudgeRunner(judge, _recorded(definition.data) | {"type": recorded_type}, services)


def _recorded(value: Any) -> Any:
    """An option may be code too."""
    if isinstance(value, dict):
        return {key: _recorded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_recorded(each) for each in value]
    return f"!function {value.name} ({value.fingerprint[:32]})" if isinstance(value, Function) else value


def recorded_metrics(config: Mapping[str, Any], has_target: bool) -> list[str]:
    """Those that a saved run's judge could give. Results come from anywhere, so only shipped code runs."""
    recorded = config.get("type")
    if recorded in JUDGE_TYPES.shipped:
        place = Place(f"the run's judge {config.get('judge')}", Path())
        judge = load_judge(Definition(dict(config), {(): place})).judge
        metrics, needing_target = judge.metrics, judge.metrics_needing_target
    elif isinstance(recorded, Mapping) and all(
        isinstance(recorded.get(key), list) for key in _RECORDED_LISTS
    ):
        metrics, needing_target = (recorded[key] for key in _RECORDED_LISTS)
    else:
        raise InputError(f"the run's judge {config.get('judge')} does not record its metrics")
    return [metric for metric in metrics if has_target or metric not in needing_target]


def _from_spec(spec: type[JudgeSpec], definition: Definition, services: Services) -> Judge[Any]:
    return definition.parse(spec).build(services)


def _from_class(make: Callable[..., Judge[Any]], definition: Definition, _: Services) -> Judge[Any]:
    return make(**_options(definition, parameters_of(make)))


def _from_function(function: Callable[..., Any], definition: Definition, _: Services) -> Judge[Any]:
    with about(definition.place("type")):
        parameters = parameters_of(function)
    options = _options(definition, parameters, reserved=CASE_VARIABLES)
    name, reference = definition.get("judge"), definition.get("type")
    # A file names the metric, so that two files with one function do not seem to measure the same thing.
    metric = name.rpartition(".")[2] if isinstance(reference, Function) and reference.name == name else name
    with about(definition.place("type")):
        return FunctionJudge(function, metric, options)


def _options(
    definition: Definition, parameters: Mapping[str, Parameter], reserved: Collection[str] = ()
) -> dict[str, Any]:
    """The keys that not every judge has, which go to the parameters of their names."""
    definition.only(*CommonKeys.model_fields).parse(CommonKeys)
    options = definition.without(*CommonKeys.model_fields).data
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    known = [name for name in (*CommonKeys.model_fields, *parameters) if name not in reserved]
    for key in options:
        if key in reserved or not (takes_any or key in known):
            raise InputError(f"{definition.place(key)}: {unknown('key', key, known)}")
    return options
