"""The keys of task, group and vector recipe files."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    StrictBool,
    StrictInt,
    StringConstraints,
    Tag,
    model_validator,
)

from steering_harness.errors import unknown
from steering_harness.files.functions import Function
from steering_harness.files.schema import Item, Name, OneOrMore, Schema, fault_at
from steering_harness.steering.layers import LAYER_SPEC
from steering_harness.steering.operators import OPERATORS
from steering_harness.steering.positions import NamedPositions, Positions
from steering_harness.tasks.analyses import Analysis
from steering_harness.vectors.methods import METHODS

OutputType = Literal["generate_until", "multiple_choice", "loglikelihood", "loglikelihood_rolling"]
PromptFormat = Literal["plain", "chat"]
ArmKind = Literal["steered", "clean", "noise", "manifold_noise", "random"]
Axis = Literal["layer", "operator", "strength", "positions", "method", "adapter_scale"]


def _layer(value: Any) -> Any:
    if not LAYER_SPEC.fullmatch(str(value)):
        raise ValueError(f"{value!r} is not a block number (12), a depth (67%), a range (10-20) or 'all'")
    return value


def _operator(name: str) -> str:
    if name not in OPERATORS:
        raise ValueError(unknown("operator", name, OPERATORS))
    return name


def _method(name: str) -> str:
    if name not in METHODS:
        raise ValueError(unknown("method", name, METHODS))
    return name


def _distinct(values: list[Item]) -> list[Item]:
    if not values:
        raise ValueError("needs at least one value")
    if len(set(values)) < len(values):
        raise ValueError("lists a value twice")
    return values


Sweep = Annotated[OneOrMore[Item], AfterValidator(_distinct)]
Layer = Annotated[int | str, BeforeValidator(_layer)]
Limit = Annotated[StrictInt, Field(gt=0)] | Annotated[float, Field(gt=0, lt=1)]
Template = str | Function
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


class Data(Schema):
    """Some rows of a dataset."""

    dataset_path: str
    dataset_name: str | None = None
    dataset_kwargs: dict[str, Any] | None = None
    process_docs: Function | None = None
    where: dict[str, OneOrMore[str | int | float | bool]] = {}
    shuffle: bool = False
    limit: Limit | None = None


class TextQuery(Data):
    split: str = "train"
    text: Annotated[OneOrMore[Template], Field(min_length=1)]


Texts = Annotated[
    Annotated[TextQuery, Tag("[query]")] | Annotated[OneOrMore[str], Field(min_length=1), Tag("[list]")],
    Discriminator(lambda value: "[query]" if isinstance(value, dict | TextQuery) else "[list]"),
]


class Recipe(Schema):
    vector: Name | None = None
    summary: str | None = None
    method: Sweep[Annotated[str, AfterValidator(_method)]] = ["mean_diff"]
    positive: Texts
    negative: Texts
    prompt_format: PromptFormat | None = None
    pooling: Literal["last", "mean"] = "last"
    layer: Layer | None = None
    layer_offset: int = 0
    adapter: bool = False
    metadata: dict[str, Any] = {}


class VectorFile(Schema):
    file: str
    key: str | None = None


def _vector_form(value: Any) -> str:
    is_file = isinstance(value, VectorFile) or (isinstance(value, dict) and {"file", "key"} & set(value))
    return "[file]" if is_file else "[recipe]"


class Steering(Schema):
    vector: Annotated[
        Annotated[VectorFile, Tag("[file]")] | Annotated[Recipe, Tag("[recipe]")], Discriminator(_vector_form)
    ]
    layer: Sweep[Layer]
    positions: Sweep[PositionsSpec] = ["all"]
    operator: Sweep[Annotated[str, AfterValidator(_operator)]] = ["add"]
    strength: Sweep[float] = [1.0]
    scale: Literal["raw"] = "raw"


class Control(Schema):
    name: Name
    like: ArmKind = "steered"
    set: dict[str, Any] = {}
    directions: Annotated[int, Field(gt=0, le=1000)] = 3


def _control(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value not in (built_in := get_args(ArmKind)[1:]):
        raise ValueError(unknown("control", value, built_in))
    return {"name": value, "like": value}


class Generation(Schema):
    max_gen_toks: Annotated[int, Field(gt=0, le=1_000_000)] = 256
    max_new_tokens: Annotated[int, Field(gt=0, le=1_000_000)] | None = None
    until: OneOrMore[Annotated[str, StringConstraints(min_length=1)]] | None = None
    do_sample: bool | None = None
    temperature: NonNegativeFloat | None = None
    top_p: Annotated[PositiveFloat, Field(le=1)] = 1.0
    top_k: NonNegativeInt = 0

    @property
    def samples(self) -> bool:
        return bool(self.temperature) if self.do_sample is None else self.do_sample and self.temperature != 0

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if {"max_gen_toks", "max_new_tokens"} <= self.model_fields_set:
            raise ValueError("give max_gen_toks or max_new_tokens, not both")
        return self


class Metric(Schema):
    metric: str
    aggregation: str | Function | None = None
    higher_is_better: bool | None = None
    ignore_case: bool | None = None
    ignore_punctuation: bool | None = None
    ignore_numbers: bool | None = None
    regexes_to_ignore: list[str] | None = None


class Message(Schema):
    role: Literal["system", "user", "assistant"]
    content: str


def _filter_step(step: dict[str, Any]) -> dict[str, Any]:
    # Only a task with filters pays for this import.
    import lm_eval.filters  # noqa: F401  (fills the registry)
    from lm_eval.api.registry import filter_registry

    options = dict(step)
    name = options.pop("function", None)
    if not isinstance(name, str) or name not in filter_registry:
        raise ValueError(unknown("filter function", str(name), filter_registry))
    try:
        filter_registry.get(name)(**options)
    except (TypeError, ValueError, KeyError, re.error) as error:
        raise ValueError(f"the filter {name} cannot be built: {error}") from error
    return step


class Filter(Schema):
    name: str
    filter: list[Annotated[dict[str, Any], AfterValidator(_filter_step)]]


class Fewshot(Schema):
    sampler: Literal["default", "first_n"] = "default"
    samples: list[dict[str, Any]] | Function | None = None


class TaskSpec(Data):
    task: Name
    task_alias: str | None = None
    summary: str | None = None
    tag: OneOrMore[Name] = []
    metadata: dict[str, Any] = {}

    test_split: str | None = None
    validation_split: str | None = None
    training_split: str | None = None
    fewshot_split: str | None = None
    cluster_by: str | None = None
    held_out: OneOrMore[Template] | None = None
    fit_limit: Annotated[int, Field(gt=1)] = 140

    output_type: OutputType = "generate_until"
    prompt_format: PromptFormat = "plain"
    system_instruction: str | None = None
    description: str = ""
    doc_to_text: Template | Annotated[list[Message], Field(min_length=1)] | None = None
    doc_to_target: StrictInt | StrictBool | Template | float | list[StrictInt | str | float] | None = None
    doc_to_choice: Template | list[str] | dict[str, str] | None = None
    doc_to_aliases: Template | list[str] | None = None
    gen_prefix: str | None = None
    target_delimiter: str = " "
    fewshot_delimiter: str = "\n\n"
    num_fewshot: NonNegativeInt = 0
    fewshot_config: Fewshot = Fewshot()
    fewshot_as_multiturn: bool = True
    generation_kwargs: Generation = Generation()
    repeats: Annotated[int, Field(gt=0, le=10_000)] = 1

    steering: Steering | None = None
    adapter_scale: Sweep[float] | None = None
    controls: OneOrMore[Annotated[Control, BeforeValidator(_control)]] = []
    controls_only: bool = False

    judges: OneOrMore[str] = []
    metric_list: list[Metric] | None = None
    filter_list: list[Filter] | None = None
    process_results: Function | None = None
    headline: Headline = {}
    analyses: list[Analysis] = []

    # lm-eval ignores these when it evaluates, and so do we.
    should_decontaminate: bool = False
    doc_to_decontamination_query: Template | None = None

    @property
    def scored_split(self) -> str:
        return self.test_split or self.validation_split or "test"

    @property
    def example_split(self) -> str | None:
        """Where few-shot examples come from, in lm-eval's order of preference, unless they are listed."""
        if self.fewshot_split is None and self.fewshot_config.samples is not None:
            return None
        return self.fewshot_split or self.training_split or self.validation_split or self.scored_split

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        generates, rolls = self.output_type == "generate_until", self.output_type == "loglikelihood_rolling"
        needed = {"doc_to_text": not rolls, "doc_to_choice": self.output_type == "multiple_choice"}
        for key, is_needed in (needed | {"doc_to_target": not generates}).items():
            if is_needed and getattr(self, key) is None:
                raise fault_at(("output_type",), f"a {self.output_type} task needs {key}")
        if isinstance(self.doc_to_text, list):
            if self.prompt_format != "chat":
                raise fault_at(("doc_to_text",), "a list of messages needs prompt_format: chat")
            if self.doc_to_text[-1].role != "user":
                raise fault_at(
                    ("doc_to_text",), "the last message must be the user's; gen_prefix starts a reply"
                )
        if self.judges and not generates:
            raise fault_at(("judges",), "judges read replies, so they need output_type: generate_until")
        if self.repeats > 1 and not (generates and self.generation_kwargs.samples):
            raise fault_at(("repeats",), "repeats need sampled generation: without it they are all the same")
        if self.repeats > 1 and self.filter_list:
            raise fault_at(("repeats",), "each repeat is scored alone, so filter_list cannot combine repeats")
        if rolls and self.steering and not set(self.steering.positions) <= {"all", "response"}:
            raise fault_at(
                ("steering", "positions"), "a rolling likelihood has no prompt: use positions: all"
            )
        names = ["steered", *(control.name for control in self.controls)]
        if len(set(names)) < len(names):
            raise fault_at(("controls",), "each control needs a name of its own, other than 'steered'")
        if self.controls_only and not self.controls:
            raise fault_at(("controls_only",), "controls_only needs controls")
        return self


class Aggregate(Schema):
    metric: str
    name: str | None = None
    arm: str | None = None
    aggregation: Literal["mean"] = "mean"
    weight_by_size: bool = True
    filter_list: OneOrMore[str] = ["none"]


class GroupSpec(Schema):
    group: Name
    group_alias: str | None = None
    summary: str | None = None
    tag: OneOrMore[Name] = []
    task: Sweep[str]
    aggregate_metric_list: OneOrMore[Aggregate] = []
    headline: Headline = {}
    metadata: dict[str, Any] = {}
