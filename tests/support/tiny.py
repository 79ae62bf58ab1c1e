"""Tiny random models of many architectures, and a tokenizer small enough for them."""

import numpy as np
import torch
import transformers as tf
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from steering_harness.backends.hf.loaded_model import LoadedModel
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions

# On a busy machine, threads that wait for each other make tiny models many times slower.
torch.set_num_threads(1)

VOCABULARY, WIDTH, DEPTH, CONTEXT = 260, 32, 4, 256
BOS, EOS = 256, 257

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]\n{% endif %}"
)

# Large initial weights make attention sharp, so that a wrong mask or position changes the output.
BASE = {"vocab_size": VOCABULARY, "bos_token_id": BOS, "eos_token_id": EOS, "pad_token_id": 258}
BASE |= {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "initializer_range": 0.2}
ATTENTION = BASE | {"num_attention_heads": 4, "max_position_embeddings": CONTEXT}
GROUPED = ATTENTION | {"intermediate_size": 48, "num_key_value_heads": 2}
GEMMA = GROUPED | {"head_dim": 8, "sliding_window": 5, "tie_word_embeddings": False}
GEMMA3 = GEMMA | {"layer_types": ["sliding_attention", "full_attention"] * 2}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [3.0] * 4, "rope_theta": 1e4}

CONFIGS = {
    "llama": lambda: tf.LlamaConfig(**GROUPED),
    "qwen2": lambda: tf.Qwen2Config(**GROUPED),
    "qwen3": lambda: tf.Qwen3Config(**GROUPED, head_dim=16),
    "gemma2": lambda: tf.Gemma2Config(**GEMMA, attn_logit_softcapping=1.0, final_logit_softcapping=3.0),
    "gemma3": lambda: tf.Gemma3TextConfig(**GEMMA3),
    "gemma3_multimodal": lambda: tf.Gemma3Config(
        text_config=GEMMA3,
        # As deep as the text model, to tempt the search for blocks.
        vision_config={"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": DEPTH}
        | {"num_attention_heads": 2, "image_size": 16, "patch_size": 8},
        mm_tokens_per_image=4,
        initializer_range=0.2,
    ),
    "gemma4_mixed_heads": lambda: tf.Gemma4TextConfig(
        **GEMMA3, global_head_dim=16, vocab_size_per_layer_input=VOCABULARY, hidden_size_per_layer_input=4
    ),
    "mistral_sliding": lambda: tf.MistralConfig(**GROUPED, sliding_window=5),
    "phi3": lambda: tf.Phi3Config(**GROUPED),
    "phi3_longrope": lambda: tf.Phi3Config(
        **GROUPED, original_max_position_embeddings=12, rope_parameters=dict(LONG_ROPE)
    ),
    "gpt2": lambda: tf.GPT2Config(**ATTENTION, tie_word_embeddings=False),
    "gpt_neox": lambda: tf.GPTNeoXConfig(**ATTENTION, intermediate_size=48),
    "mixtral_moe": lambda: tf.MixtralConfig(**GROUPED, num_local_experts=4),
    "lfm2_hybrid": lambda: tf.Lfm2Config(**GROUPED, layer_types=["conv", "full_attention"] * 2),
    "mamba": lambda: tf.MambaConfig(**BASE, state_size=4),
    "bloom_tuples": lambda: tf.BloomConfig(**BASE, n_head=4),
}
NOT_SHARING = {"lfm2_hybrid", "mamba", "bloom_tuples"}


def tiny_tokenizer(chat=True):
    """One token a byte, with an automatic BOS."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<s>", "</s>", "<pad>", "<unused>"])
    core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", BOS)])
    tokenizer = tf.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", pad_token="<pad>"
    )
    tokenizer.chat_template = CHAT_TEMPLATE if chat else None
    return tokenizer


def tiny_model(architecture="llama", seed=0, **changes):
    torch.manual_seed(seed)
    config = CONFIGS[architecture]()
    config.update(changes)
    return tf.AutoModelForCausalLM.from_config(config).eval()


def with_lora(model, seed=0, **options):
    torch.manual_seed(seed)
    targets = ["in_proj", "x_proj"] if model.config.model_type == "mamba" else "all-linear"
    config = {"r": 4, "lora_alpha": 2, "target_modules": targets, "init_lora_weights": False} | options
    return get_peft_model(model, LoraConfig(**config)).eval()


def engine_for(model, args=None, **options):
    return Engine(LoadedModel(model, tiny_tokenizer(), ModelArgs(**args or {})), **options)


def steering(seed=0, layers=(1,), strength=1.0, positions="all", width=WIDTH):
    random = np.random.default_rng(seed)
    vectors = {layer: random.standard_normal(width, dtype=np.float32) for layer in layers}
    return Intervention(vectors, strength, Positions(positions))
