"""How to load a model: the keys of `--model_args`."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    model_validator,
)

from steering_harness.base.schema import Schema

Dtype = Literal["auto", "float32", "bfloat16", "float16", "float64"]

FOR_ANY_MODEL = {
    "peft",
    "token",
    "trust_remote_code",
    "max_length",
    "add_bos_token",
    "enable_thinking",
    "reasoning_effort",
    "chat_template_args",
    "think_end_token",
    "template_date",
    "blocks",
}
"""The other keys say how to load, so they cannot go with a model that is loaded already."""
_QUANTISING = {
    "load_in_4bit": {"bnb_4bit_quant_type", "bnb_4bit_compute_dtype", "bnb_4bit_use_double_quant"},
    "load_in_8bit": {"llm_int8_threshold"},
}
_NOT_FOR_TEMPLATES = {
    "add_generation_prompt",
    "chat_template",
    "continue_final_message",
    "conversation",
    "messages",
    "return_dict",
    "tokenize",
}


def _iso_date(value: object) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError(f"write the date as 2026-03-31, not {value!r}") from None


class ModelArgs(Schema):
    pretrained: str | None = None
    revision: str | None = None
    tokenizer: str | None = None
    peft: str | None = None
    dtype: Dtype | None = None
    device: str | None = None
    device_map: str | dict[str, int | str] | None = None
    parallelize: bool = False
    max_memory: dict[str, int | str] | None = None
    offload_folder: str | None = None
    load_in_4bit: bool = False
    load_in_8bit: bool = False
    bnb_4bit_quant_type: Literal["nf4", "fp4"] | None = None
    bnb_4bit_compute_dtype: Literal["float32", "bfloat16", "float16"] | None = None
    bnb_4bit_use_double_quant: bool | None = None
    llm_int8_threshold: NonNegativeFloat | None = None
    attn_implementation: str | None = None
    trust_remote_code: bool = False
    token: SecretStr | None = None
    max_length: PositiveInt | None = None
    add_bos_token: bool | None = None
    enable_thinking: bool | None = None
    reasoning_effort: str | None = None
    chat_template_args: dict[str, Any] = {}
    think_end_token: Annotated[
        NonNegativeInt | Annotated[str, Field(pattern=r"\S")] | None, Field(union_mode="left_to_right")
    ] = None
    """A token's text, or its number."""
    template_date: Annotated[str, BeforeValidator(_iso_date)] = "2026-01-01"
    """Today, as far as the chat template knows."""
    blocks: str | None = None

    @model_validator(mode="after")
    def _check_template_args(self) -> Self:
        for name in _NOT_FOR_TEMPLATES & set(self.chat_template_args):
            raise ValueError(f"chat_template_args cannot set {name}")
        return self

    @property
    def template_variables(self) -> dict[str, Any]:
        own = self.model_dump(include={"enable_thinking", "reasoning_effort"}, exclude_none=True)
        return self.chat_template_args | own

    @model_validator(mode="after")
    def _check_quantising(self) -> Self:
        if self.load_in_4bit and self.load_in_8bit:
            raise ValueError("choose load_in_4bit or load_in_8bit, not both")
        for switch, keys in _QUANTISING.items():
            if not getattr(self, switch) and (given := self.model_dump(include=keys, exclude_none=True)):
                raise ValueError(f"{min(given)} needs {switch}=true")
        return self

    @property
    def quantising(self) -> dict[str, Any]:
        """The keys that go to bitsandbytes."""
        return self.model_dump(include=set(_QUANTISING).union(*_QUANTISING.values()), exclude_defaults=True)

    @property
    def plain_token(self) -> str | None:
        return self.token.get_secret_value() if self.token else None


class GivenModelArgs(ModelArgs):
    """Before the back end is known. It may have keys of its own, so it is the one to refuse unknown keys."""

    model_config = ConfigDict(extra="allow")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        return data.model_dump(exclude_unset=True) if isinstance(data, ModelArgs) else data
