"""Training on mixture-of-experts and hybrid models."""

import json
from pathlib import Path

import pytest
import torch
import transformers as tf
from peft import PeftModel
from safetensors.torch import load_file
from tiny import BASE, DEPTH, GROUPED, tiny_tokenizer

from steering_harness import evaluate
from steering_harness.training.folder import AdapterFolder

pytestmark = pytest.mark.slow

ROUTED = GROUPED | {"num_experts_per_tok": 2}
QWEN = ROUTED | {"num_experts": 4, "moe_intermediate_size": 8}
LOCAL = ROUTED | {"num_local_experts": 4}
DEEPSEEK = ROUTED | {"n_routed_experts": 4, "moe_intermediate_size": 8, "n_group": 1, "topk_group": 1}
LATENT = {"q_lora_rank": 8, "kv_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 8}
DEEPSEEK_V3 = DEEPSEEK | LATENT | {"num_key_value_heads": 4, "first_k_dense_replace": 1}
DELTA = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_key_heads": 2, "head_dim": 8}


def named(prefix, names, suffix="_proj"):
    return {f"{prefix}.{name}{suffix}" for name in names.split()}


ATTENTION, MLP = named("self_attn", "q k v o"), "gate up down"
DEEPSEEK_TRAINED = named("self_attn", "q_a q_b kv_b o") | {"self_attn.kv_a_proj_with_mqa"}
DEEPSEEK_TRAINED |= named("mlp", MLP) | named("mlp.shared_experts", MLP)
MODELS = {
    "qwen2_moe": (
        QWEN | {"shared_expert_intermediate_size": 24},
        ATTENTION | named("mlp.shared_expert", MLP),
    ),
    "qwen3_moe": (QWEN | {"mlp_only_layers": [0, 3]}, ATTENTION | named("mlp", MLP)),
    "mixtral": (LOCAL, ATTENTION),
    "olmoe": (ROUTED | {"num_experts": 4}, ATTENTION),
    "gpt_oss": (LOCAL | {"head_dim": 8, "sliding_window": 5}, ATTENTION),
    "granitemoe": (LOCAL, ATTENTION),
    "phimoe": (LOCAL, ATTENTION),
    "deepseek_v3": (DEEPSEEK_V3, DEEPSEEK_TRAINED),
    "deepseek_v32": (DEEPSEEK_V3 | {"index_n_heads": 2, "index_head_dim": 16}, DEEPSEEK_TRAINED),
    "llama4_text": (
        LOCAL | {"head_dim": 8, "intermediate_size_mlp": 24, "interleave_moe_layer_step": 2},
        ATTENTION | named("feed_forward", MLP) | named("feed_forward.shared_expert", MLP),
    ),
    "qwen3_next": (
        QWEN | DELTA | {"shared_expert_intermediate_size": 24, "linear_num_value_heads": 2},
        ATTENTION
        | named("linear_attn", "in_proj_qkvz in_proj_ba out_proj", "")
        | named("mlp.shared_expert", MLP),
    ),
    "jamba": (
        ROUTED | {"num_experts": 4, "attn_layer_period": 2, "attn_layer_offset": 1, "mamba_d_state": 4},
        ATTENTION | named("mamba", "in x out") | named("feed_forward", MLP),
    ),
    "nemotron_h": (
        DEEPSEEK
        | {"layers_block_type": ["mamba", "moe", "attention", "moe"], "head_dim": 8, "chunk_size": 8}
        | {"mamba_num_heads": 4, "mamba_head_dim": 8, "n_groups": 1, "ssm_state_size": 4}
        | {"moe_shared_expert_intermediate_size": 8},
        named("mixer", "in q k v o") | named("mixer.shared_experts", "up down"),
    ),
    "mamba": (BASE | {"state_size": 4}, named("mixer", "in x")),
}
RECIPE = """
    recipe: mine
    steering: {vector: {positive: "On {{concept}}.", negative: [On it.]}, layer: 0}
    concepts: {dataset_path: concepts.jsonl, text: word}
    questions: ["Any?"]
    examples: {positive: {count: 4, strength: 2, replies: "Yes, {{concept}}."}}
    lora: {rank: 2, alpha: 4, blocks: all}
    batch_size: 2
    learning_rate: 0.05
"""


def save_model(architecture):
    torch.manual_seed(0)
    config = tf.AutoConfig.for_model(architecture, **MODELS[architecture][0])
    tf.AutoModelForCausalLM.from_config(config).save_pretrained("model")
    tiny_tokenizer().save_pretrained("model")


@torch.no_grad()
def loglikelihood(model):
    tokens = torch.tensor([tiny_tokenizer().encode("Say it now")])
    return float(model.eval()(tokens).logits[0, -5:-1].log_softmax(-1).gather(1, tokens[0, -4:, None]).sum())


@pytest.fixture
def train_model(write, cli):
    write("mine.yaml", RECIPE)
    write("concepts.jsonl", [{"word": word} for word in ("tea", "rain", "moon", "salt")])
    return lambda: cli(
        "train", "--model", "model", "--recipe", "mine.yaml", "--dtype", "float32", "--output_path", "adapter"
    )


@pytest.mark.parametrize("architecture", MODELS)
def test_the_adapter_loads_as_it_was_trained(architecture, train_model, one_question, monkeypatch):
    save_model(architecture)
    in_memory, finish = [], AdapterFolder.finish

    def score_and_finish(folder, learner, record):
        in_memory.append(loglikelihood(learner.model))
        finish(folder, learner, record)

    monkeypatch.setattr(AdapterFolder, "finish", score_and_finish)
    status, _, notices = train_model()
    assert status == 0, notices

    weights, expected = load_file("adapter/adapter_model.safetensors"), MODELS[architecture][1]
    assert {".".join(name.split(".")[5:-2]) for name in weights} == expected
    assert len({name.split(".")[4] for name in weights}) == DEPTH
    assert all(weight.any() for weight in weights.values())
    assert all(name in notices for name in expected)
    assert ("Routers and routed experts stay" in notices) == (architecture != "mamba")
    assert (
        set(json.loads(Path("adapter/training_record.json").read_bytes())["provenance"]["modules"])
        == expected
    )

    plain = tf.AutoModelForCausalLM.from_pretrained("model")
    base = loglikelihood(plain)
    adapted = loglikelihood(PeftModel.from_pretrained(plain, "adapter", strict_adapter_check="error"))
    assert abs(adapted - base) > 0.01
    assert [adapted] == pytest.approx(in_memory, abs=1e-4)
    samples = evaluate(model="model", tasks=["t.yaml"], adapter="adapter", adapter_scale=[0, 1])["samples"][
        "t"
    ]
    assert [sample["loglikelihoods"][0] for sample in samples] == pytest.approx([base, adapted], abs=1e-3)


def test_a_checkpoint_of_other_modules_is_not_resumed(train_model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    save_model("qwen2_moe")
    monkeypatch.setattr(AdapterFolder, "finish", interrupt)
    assert train_model()[0] == 130
    saved = torch.load("adapter/checkpoint.pt")
    saved["parameters"]["base_model.model.model.layers.0.mlp.shared_expert_gate.lora_A.weight"] = torch.ones(
        1
    )
    torch.save(saved, "adapter/checkpoint.pt")
    status, _, error = train_model()
    assert (status, "of training on other modules" in error) == (2, True)
