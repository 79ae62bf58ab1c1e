"""What is known of a model from its configuration alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from steering_harness.engine.model_info import ModelDescription

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

_CONTEXT_KEYS = "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "context_length"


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
        end_tokens=end if isinstance(end, list) else [end] * (end is not None),
        has_repetition_penalty=getattr(generation, "repetition_penalty", None) not in (None, 1),
    )


def rope_switch(config: PreTrainedConfig) -> float:
    """LongRoPE encodes every position anew once any sequence in the forward is longer than this."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    return float(rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else "inf")


def auto_class_of(config: PreTrainedConfig) -> str | None:
    """The class of transformers that loads it, if it is a causal language model."""
    from transformers.models.auto import modeling_auto

    if not config.is_encoder_decoder:
        is_remote = "AutoModelForCausalLM" in getattr(config, "auto_map", {})
        if is_remote or config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            return "AutoModelForCausalLM"
        if config.model_type in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            return "AutoModelForImageTextToText"
    return None
