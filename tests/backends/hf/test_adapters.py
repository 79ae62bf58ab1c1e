"""Adapters against peft's own forward, and against weights that are merged by hand."""

import json

import oracle
import pytest
import torch
import transformers as tf
from peft import IA3Config, PeftModel, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file
from tiny import GROUPED, engine_for, steering, tiny_model, tiny_tokenizer, with_lora

from steering_harness.backends.hf.checkpoint import Checkpoint
from steering_harness.base.errors import InputError
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Generate, ModelVariant, Score

PROMPT, CONTINUATION, STEERED = (5, 6, 7, 8, 9), (10, 11, 12), steering(strength=0.3)
REQUESTS = [Generate(PROMPT, 5, intervention=STEERED), Score(PROMPT, CONTINUATION, intervention=STEERED)]


def with_saved_head(model):
    adapted = with_lora(model, target_modules=["q_proj"], modules_to_save=["lm_head"])
    adapted.base_model.model.lm_head.modules_to_save["default"].weight.data *= -1
    return adapted


KINDS = {
    "lora": with_lora,
    "rslora": lambda model: with_lora(model, use_rslora=True),
    "dora": lambda model: with_lora(model, use_dora=True),
    "dropout": lambda model: with_lora(model, lora_dropout=0.5),
    "embedding": lambda model: with_lora(model, target_modules=["embed_tokens", "lm_head"]),
    "saved_head": with_saved_head,
    "ia3": lambda model: get_peft_model(model, IA3Config(init_ia3_weights=False)).eval(),
}


def assert_behaves_like(model, engine, scale=1.0):
    reply, likelihood = engine.run(REQUESTS, ModelVariant(scale))
    assert reply == oracle.greedy(model, PROMPT, 5, STEERED, engine.info.codec.end_tokens)
    expected, _ = oracle.log_likelihood(model, PROMPT, CONTINUATION, STEERED)
    assert likelihood.log_probability == pytest.approx(expected, abs=3e-4)


def save(adapted, folder):
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return str(folder)


def merged_by_hand(folder, scale):
    """W + scale × (alpha / r) × B A, from the adapter's file."""
    model, tensors = tiny_model(), load_file(folder / "adapter_model.safetensors")
    for name, a in tensors.items():
        if ".lora_A." in name:
            weight = model.get_parameter(name.removeprefix("base_model.model.").replace(".lora_A", ""))
            weight.data += scale * (2 / 4) * tensors[name.replace("lora_A", "lora_B")] @ a
    return model


def state_of(model):
    modules = [
        (name, id(m), m.training, "forward" in vars(m), len(m._forward_hooks), str(getattr(m, "scaling", "")))
        for name, m in model.named_modules()
    ]
    parameters = [(name, p.requires_grad, p.tolist()) for name, p in model.named_parameters()]
    torch.manual_seed(0)
    logits = model(torch.tensor([PROMPT])).logits.tolist()
    return modules, parameters, logits, model.config.to_dict(), hasattr(model, "peft_config")


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_adapter_from_a_folder_equals_peft_and_scale_0_is_the_base(kind, tmp_path):
    tiny_model().save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    folder = save(KINDS[kind](tiny_model()), tmp_path / "adapter")
    adapted, base = PeftModel.from_pretrained(tiny_model(), folder), tiny_model()
    scores = [oracle.log_likelihood(model, PROMPT, CONTINUATION)[0] for model in (adapted, base)]
    assert abs(scores[0] - scores[1]) > 0.01
    with Engine(Checkpoint(str(tmp_path / "model"), ModelArgs(peft=folder, device="cpu"))) as engine:
        assert_behaves_like(base, engine, scale=0)
        assert_behaves_like(adapted, engine)


@pytest.mark.slow
@pytest.mark.parametrize("given_as", ["folder", "loaded"])
def test_scale_multiplies_the_weight_change_linearly(given_as, tmp_path):
    adapted = with_lora(tiny_model())
    folder = save(adapted, tmp_path)
    with (
        engine_for(adapted) if given_as == "loaded" else engine_for(tiny_model(), {"peft": folder}) as engine
    ):
        # One engine for all, so that a scale that lingered or compounded would show.
        for scale in 0.5, 2.0, 0.0, -1.0, 1.0:
            assert_behaves_like(merged_by_hand(tmp_path, scale), engine, scale)


@pytest.mark.slow
@pytest.mark.parametrize("training", [False, True], ids=["eval", "training"])
@pytest.mark.parametrize("kind", ["dropout", "saved_head"])
@pytest.mark.parametrize("given_as", ["folder", "loaded"])
def test_a_loaded_model_is_left_as_it_was_found(given_as, kind, training, tmp_path):
    adapted = KINDS[kind](tiny_model())
    model, args = (adapted, {}) if given_as == "loaded" else (tiny_model(), {"peft": save(adapted, tmp_path)})
    model.train(training)
    next(model.parameters()).requires_grad_(False)
    before = state_of(model)
    with engine_for(model, args) as engine:
        assert_behaves_like(KINDS[kind](tiny_model()), engine)
        assert_behaves_like(tiny_model(), engine, scale=0)
        if kind == "dropout":
            engine.run(REQUESTS, ModelVariant(0.3))
    assert state_of(model) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "other",
    [
        lambda: tf.LlamaForCausalLM(tf.LlamaConfig(**GROUPED | {"hidden_size": 16})),
        lambda: tf.LlamaForCausalLM(tf.LlamaConfig(**GROUPED | {"num_hidden_layers": 2})),
        lambda: tf.LlamaForCausalLM(tf.LlamaConfig(**GROUPED | {"num_hidden_layers": 6})),
        lambda: tiny_model("gpt_neox"),
    ],
    ids=["narrower", "shallower", "deeper", "other_architecture"],
)
def test_an_adapter_for_another_model_is_refused_and_leaves_no_trace(other, tmp_path):
    model, folder = tiny_model(), save(with_lora(other(), target_modules=["q_proj", "dense"]), tmp_path)
    before = state_of(model)
    with engine_for(model, {"peft": folder}) as engine, pytest.raises(InputError, match="does not fit"):
        engine.run(REQUESTS)
    assert state_of(model) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bias": "all"}, "bias"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"init_lora_weights": "olora"}, "olora"),
        ({"layer_replication": [[0, 2], [1, 4]]}, "layer_replication"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:PiSSA changes|OLoRA changes")
def test_an_adapter_that_rewrites_the_base_model_is_refused(options, cause, tmp_path):
    # Scale 0 would not be the base model, yet vectors would be extracted and cached as if it were.
    adapted = with_lora(tiny_model(), **options)
    with pytest.raises(InputError, match=cause):
        engine_for(tiny_model(), {"peft": save(adapted, tmp_path)})
    with pytest.raises(InputError, match=cause):
        engine_for(adapted)


def test_prompt_tuning_is_refused():
    adapted = get_peft_model(tiny_model(), PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(InputError, match="prompt tuning"):
        engine_for(adapted)


@pytest.mark.parametrize("kind", ["dora", "saved_head", "ia3"])
def test_only_plain_lora_takes_a_scale(kind):
    with pytest.raises(InputError, match="only a plain LoRA"):
        engine_for(KINDS[kind](tiny_model())).run(REQUESTS, ModelVariant(0.5))


def test_a_merged_or_second_adapter_is_refused(tmp_path):
    adapted = with_lora(tiny_model())
    with pytest.raises(InputError, match="already has an adapter"):
        engine_for(adapted, {"peft": save(adapted, tmp_path)})
    adapted.merge_adapter()
    with pytest.raises(InputError, match="merged"):
        engine_for(adapted)


def test_a_broken_adapter_folder_is_named(tmp_path):
    def run():
        engine_for(tiny_model(), {"peft": str(tmp_path)}).run(REQUESTS)

    with pytest.raises(InputError, match="no PEFT folder"):
        run()
    save(with_lora(tiny_model()), tmp_path)
    with pytest.raises(InputError, match="give its base model as --model"):
        Checkpoint(str(tmp_path), ModelArgs())
    weights, config = tmp_path / "adapter_model.safetensors", tmp_path / "adapter_config.json"
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot read adapter"):
        run()
    config.write_text(json.dumps({"r": 4}))
    with pytest.raises(InputError, match="peft_type"):
        run()
    weights.unlink()
    with pytest.raises(InputError, match=r"has no adapter_model\.safetensors"):
        run()
