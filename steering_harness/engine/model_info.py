"""What is known of a model without its weights, so that input is checked before they load."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from steering_harness.base.errors import InputError
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.text import TextCodec
from steering_harness.engine.training_record import TrainingRecord

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class ModelDescription:
    """What a configuration says. Plain values, so that the cache can hold them."""

    model_type: str
    block_count: int
    head_count: int
    width: int
    vocabulary_size: int
    context: int | None = None
    end_tokens: Sequence[int] = ()
    has_repetition_penalty: bool = False


class NamedAdapter(NamedTuple):
    name: str
    digest: str


class ModelInfo:
    def __init__(
        self,
        model: ModelDescription,
        tokenizer: "PreTrainedTokenizerBase",
        args: ModelArgs,
        *,
        name: str,
        revision: str,
        identity: str | None = None,
        dtype: str = "float32",
        device: str = "cpu",
        has_adapter: bool = False,
        adapter: NamedAdapter | None = None,
        training_record: TrainingRecord | None = None,
    ) -> None:
        self.name, self.args, self.dtype, self.device = name, args, dtype, device
        self.revision = revision
        """A hub commit, or else a hash of the weights and configuration."""
        self.identity = identity or revision
        """Covers all that decides what the model computes, but for `adapter`. It is in each cache key."""
        self.model_option: str | None = None
        """What `--model` takes to open it again. No command can name a model that was passed in."""
        self.model_type, self.has_repetition_penalty = model.model_type, model.has_repetition_penalty
        self.block_count, self.head_count = model.block_count, model.head_count
        self.width, self.vocabulary_size = model.width, model.vocabulary_size
        if args.max_length and model.context and args.max_length > model.context:
            raise InputError(
                f"max_length {args.max_length} is more than the model's context of {model.context}"
            )
        self.context: int | None = args.max_length or model.context
        self.codec = TextCodec(tokenizer, model.end_tokens, args)
        self.adapter, self.training_record = adapter, training_record
        self.has_adapter = has_adapter or adapter is not None
        """Also true of an adapter that was on the model already, and so has no name."""

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]
