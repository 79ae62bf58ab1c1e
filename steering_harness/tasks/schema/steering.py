"""The keys of a steering block, its vector recipe and its controls."""

from functools import cached_property
from itertools import product
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    StrictBool,
    StrictInt,
    Tag,
    field_serializer,
    model_validator,
)

from steering_harness.base.errors import InputError, unknown
from steering_harness.base.schema import Name, Schema, Sweep, fault_at
from steering_harness.files.data_schema import PromptFormat, Texts
from steering_harness.plugins.registry import Component, Plugin, Reference, Registry, name_of
from steering_harness.steering.layers import LAYER_FORMS, LAYER_SPEC
from steering_harness.steering.operators import OPERATORS, Operator
from steering_harness.steering.positions import NamedPositions, Positions
from steering_harness.steering.sites import NamedSite
from steering_harness.vectors.given import GivenVectors
from steering_harness.vectors.methods import METHODS, Method

Pooling = Literal["last", "mean", "mean_after_first"]
ArmKind = Literal["steered", "clean", "noise", "manifold_noise", "random"]
Axis = Literal["layer", "operator", "strength", "norm_scale", "site", "positions", "method", "adapter_scale"]


def _layer(value: Any) -> Any:
    if not LAYER_SPEC.fullmatch(str(value)):
        raise ValueError(f"{value!r} is not {LAYER_FORMS}")
    return value


def _resolved(registry: Registry[Component], references: list[Reference]) -> dict[str, Plugin[Component]]:
    """By the names that conditions give them."""
    try:
        plugins = {name_of(each): registry.resolve(each) for each in references}
    except InputError as error:
        raise fault_at((registry.kind,), str(error)) from None
    if len(plugins) < len(references):
        raise fault_at((registry.kind,), f"two {registry.kind}s have the same name")
    return plugins


def _with_code_recorded(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_code_recorded(each, f"{key}.{name}") for name, each in value.items()}
    if isinstance(value, list):
        return [_with_code_recorded(each, key) for each in value]
    if isinstance(value, Reference) and key.endswith(("steering.operator", "steering.vector.method")):
        return (OPERATORS.resolve(value) if key.endswith("operator") else METHODS.resolve(value)).recorded
    return value


Layer = Annotated[int | str, BeforeValidator(_layer)]
Headline = dict[Axis, Any]


class Indices(Schema):
    indices: Sweep[StrictInt]

    def __hash__(self) -> int:
        return hash(tuple(self.indices))


def _positions(value: Any) -> Any:
    if isinstance(value, str) and value not in get_args(NamedPositions):
        raise ValueError(unknown("positions", value, get_args(NamedPositions)))
    if isinstance(value, int):
        raise ValueError(f"write token numbers as {{indices: [{value}]}}")
    return value


PositionsSpec = Annotated[NamedPositions | Indices, BeforeValidator(_positions)]


def positions_of(spec: NamedPositions | Indices) -> Positions:
    return Positions(spec if isinstance(spec, str) else tuple(spec.indices))


class OneHead(Schema):
    head: NonNegativeInt


def _site(value: Any) -> Any:
    if isinstance(value, str) and value not in get_args(NamedSite):
        raise ValueError(unknown("site", value, get_args(NamedSite)))
    return value


class Recipe(Schema):
    vector: Name | None = None
    summary: str | None = None
    method: Sweep[Annotated[Reference, BeforeValidator(METHODS.checked)]] = ["mean_diff"]
    positive: Texts
    negative: Texts
    prompt_format: PromptFormat | None = None
    thinking: bool | None = None
    pooling: Pooling = "last"
    layer: Layer | None = None
    layer_offset: int = 0
    adapter: bool | Literal["matched"] = False
    metadata: dict[str, Any] = {}

    @cached_property
    def methods(self) -> dict[str, Plugin[Method]]:
        return _resolved(METHODS, self.method)

    @field_serializer("method")
    def _recorded_methods(self, _: object) -> list[str]:
        return [each.recorded for each in self.methods.values()]

    @model_validator(mode="after")
    def _methods_load(self) -> Self:
        _ = self.methods
        return self

    def thinking_in(self, task_thinking: bool | None) -> bool | None:
        """A recipe with a prompt format of its own gives the same vector in every task."""
        return self.thinking if self.thinking is not None or self.prompt_format else task_thinking


class VectorFile(Schema):
    file: str
    key: str | None = None


class VectorTensor(Schema):
    tensor: GivenVectors
    key: str | None = None


def _vector_form(value: Any) -> str:
    keys = set(dict(value)) if isinstance(value, dict | Schema) else set()
    return "[tensor]" if "tensor" in keys else "[file]" if {"file", "key"} & keys else "[recipe]"


class Calibration(Schema):
    """The texts on which a typical norm is measured, and a strength is calibrated."""

    texts: Texts | None = None
    prompt_format: PromptFormat = "plain"


class Targets(Schema):
    """In place of strengths, what they are to achieve."""

    concept_score: Sweep[Annotated[float, Field(gt=-1, lt=1)]] | None = None
    kl: Sweep[float] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.concept_score is None) == (self.kl is None):
            raise fault_at((), "calibrate the strength to either concept_score or kl")
        return self


class Steering(Schema):
    vector: Annotated[
        Annotated[VectorFile, Tag("[file]")]
        | Annotated[VectorTensor, Tag("[tensor]")]
        | Annotated[Recipe, Tag("[recipe]")],
        Discriminator(_vector_form),
    ]
    layer: Sweep[Layer]
    positions: Sweep[PositionsSpec] = ["all"]
    site: Sweep[Annotated[NamedSite | OneHead, BeforeValidator(_site)]] = ["output"]
    operator: Sweep[Annotated[Reference, BeforeValidator(OPERATORS.checked)]] = ["add"]
    strength: Annotated[
        Annotated[Targets, Tag("[targets]")] | Annotated[Sweep[float], Tag("[numbers]")],
        Discriminator(lambda value: "[targets]" if isinstance(value, dict | Targets) else "[numbers]"),
    ] = [1.0]
    scale: Literal["raw", "unit", "residual"] = "raw"
    norm_scale: Sweep[PositiveFloat] = [1.0]
    calibration: Calibration = Calibration()

    @property
    def strengths(self) -> tuple[str, list[float]]:
        """What the strengths are measured in, and their values."""
        if isinstance(self.strength, list):
            return self.scale, self.strength
        return next((kind, values) for kind, values in self.strength if values)

    @cached_property
    def operators(self) -> dict[str, Plugin[Operator]]:
        return _resolved(OPERATORS, self.operator)

    @field_serializer("operator")
    def _recorded_operators(self, _: object) -> list[str]:
        return [each.recorded for each in self.operators.values()]

    @model_validator(mode="after")
    def _parts_fit_operators(self) -> Self:
        plugins = self.operators.values()
        for plugin in plugins:
            if plugin.value.tensors and not isinstance(self.vector, Recipe):
                message = (
                    f"{plugin} takes the tensors {list(plugin.value.tensors)}, which only a method gives"
                )
                raise fault_at(("operator",), message)
        for plugin, strength in product(plugins, self.strength if isinstance(self.strength, list) else ()):
            with plugin.blamed():
                fault = plugin.value.fault(strength)
            if fault:
                raise fault_at(("strength",), fault if plugin.is_shipped else f"{plugin}: {fault}")
        if self.norm_scale != [1] and not any(plugin.value.takes_norm_scale for plugin in plugins):
            names = [name for name in OPERATORS.shipped if OPERATORS.resolve(name).value.takes_norm_scale]
            raise fault_at(("norm_scale",), f"only the operator {' or '.join(names)} takes a norm_scale")
        return self


class Control(Schema):
    name: Name
    like: ArmKind = "steered"
    set: dict[str, Any] = {}
    directions: Annotated[int, Field(gt=0, le=1000)] = 3
    spread: StrictBool | Annotated[StrictInt, Field(gt=0)] = False
    """The fewest documents for each direction, where true is 1. False gives each of them all."""

    @field_serializer("set")
    def _recorded_changes(self, changes: dict[str, Any]) -> Any:
        return _with_code_recorded(changes)


def _control(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value not in (built_in := get_args(ArmKind)[1:]):
        raise ValueError(unknown("control", value, built_in))
    return {"name": value, "like": value}


ControlSpec = Annotated[Control, BeforeValidator(_control)]
