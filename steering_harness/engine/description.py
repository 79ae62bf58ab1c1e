"""What is known of a model from its configuration alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

_CONTEXT_KEYS = "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "context_length"


@dataclass(frozen=True)
class ModelDescription:
    """Plain values, so that the cache can hold them."""

    model_type: str
    block_count: int
    head_count: int
    width: int
    vocabulary_size: int
    context: int | None
    stored_dtype: str
    end_tokens: list[int]
    has_repetition_penalty: bool
    auto_class: str | None
    """The class of transformers that loads it, if it is a causal language model."""


def describe(config: PreTrainedConfig, generation: Any) -> ModelDescription:
    text = config.get_text_config()
    end: Any = getattr(generation, "eos_token_id", None)
    return ModelDescription(
        model_type=config.model_type,
        block_count=getattr(text, "num_hidden_layers", 0),
        head_count=getattr(text, "num_attention_heads", 0),
        width=getattr(text, "hidden_size", 0),
        vocabulary_size=getattr(text, "vocab_size", 0),
        context=next(filter(None, (getattr(text, key, None) for key in _CONTEXT_KEYS)), None),
        stored_dtype=str(config.dtype or "float32").removeprefix("torch."),
        end_tokens=end if isinstance(end, list) else [end] * (end is not None),
        has_repetition_penalty=getattr(generation, "repetition_penalty", None) not in (None, 1),
        auto_class=_auto_class(config),
    )


def rope_switch(config: PreTrainedConfig) -> float:
    """LongRoPE encodes every position anew once any sequence in the forward is longer than this."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return float(rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else "inf")


def _auto_class(config: PreTrainedConfig) -> str | None:
    from transformers.models.auto import modeling_auto

    if not config.is_encoder_decoder:
        is_remote = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
        if is_remote or config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            return "AutoModelForCausalLM"
        if config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            return "AutoModelForImageTextToText"
    return None
