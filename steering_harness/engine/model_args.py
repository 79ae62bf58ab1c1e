"""How to load a model: the keys of `--model_args`."""

from typing import Literal

from pydantic import PositiveInt, SecretStr

from steering_harness.files.schema import Schema

Dtype = Literal["auto", "float32", "bfloat16", "float16", "float64"]


class ModelArgs(Schema):
    pretrained: str | None = None
    revision: str | None = None
    tokenizer: str | None = None
    peft: str | None = None
    dtype: Dtype | None = None
    device: str | None = None
    device_map: str | None = None
    attn_implementation: str | None = None
    trust_remote_code: bool = False
    token: SecretStr | None = None
    max_length: PositiveInt | None = None
    add_bos_token: bool | None = None
    enable_thinking: bool | None = None
    blocks: str | None = None

    @property
    def plain_token(self) -> str | None:
        return self.token.get_secret_value() if self.token else None
