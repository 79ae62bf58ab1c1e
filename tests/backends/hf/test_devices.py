"""Models that are split over devices, offloaded, in 16 bits or quantised."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import oracle
import pytest
import torch
from places import ROOT
from test_engine_exactness import assert_same, mixed_requests
from tiny import engine_for, steering, tiny_model, tiny_tokenizer, with_lora
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from steering_harness import InputError, evaluate
from steering_harness.backends.hf.checkpoint import Checkpoint
from steering_harness.base.cache import Cache
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Score
from steering_harness.training.curriculum import TrainingExample
from steering_harness.training.learner import Learner
from steering_harness.training.schema import Lora, TrainingRecipe

pytestmark = pytest.mark.slow

QUANTISED = [
    {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
    {"load_in_8bit": True, "llm_int8_threshold": 0.0},
]
SCORES = [Score((5, 6, 7, 8 + n), (9, 10), intervention=steering(n)) for n in range(4)]


def test_a_vector_follows_its_layer():
    script = ROOT / "tests" / "support" / "second_device.py"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=variables)
    assert done.stdout == "All answers agree.\n", done.stderr


@pytest.mark.parametrize("offloaded", ["model.layers.1", "model.embed_tokens", "model.layers.3 lm_head"])
def test_offloaded_blocks_give_the_same_answers(tiny_folder, tmp_path, offloaded):
    parts = ["lm_head", *(f"model.{name}" for name in ("embed_tokens", "rotary_emb", "norm"))]
    places = dict.fromkeys([*parts, *(f"model.layers.{n}" for n in range(4))], "cpu")
    args = ModelArgs(
        device_map=places | dict.fromkeys(offloaded.split(), "disk"), offload_folder=str(tmp_path)
    )
    requests = mixed_requests()[28:56]
    expected = Engine(Checkpoint(tiny_folder, ModelArgs())).run(requests)
    expected = [(x.log_probability, x.is_greedy) if hasattr(x, "is_greedy") else x for x in expected]
    with Engine(Checkpoint(tiny_folder, args)) as engine:
        assert_same(requests, engine.run(requests), expected)
        assert engine.why_not_sharing is None
        assert any(parameter.is_meta for parameter in engine._executor._model.parameters())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_16_bit_answers_are_as_close_to_float32_as_a_plain_hooks(dtype):
    def plainly(model):
        return torch.tensor(
            [oracle.log_likelihood(model, r.prompt, r.continuation, r.intervention)[0] for r in SCORES]
        )

    exact, rounded = plainly(tiny_model()), plainly(tiny_model().to(dtype))
    engine = engine_for(tiny_model().to(dtype))
    found = torch.tensor([answer.log_probability for answer in engine.run(SCORES)])
    assert engine.why_not_sharing is None
    assert 0 < (found - exact).norm() < 3 * (rounded - exact).norm()


@pytest.mark.parametrize("settings", QUANTISED, ids=["4", "8"])
def test_a_quantised_model_matches_a_hook_on_it_and_has_answers_of_its_own(tmp_path, settings):
    tiny_model(hidden_size=64, head_dim=16, intermediate_size=128).save_pretrained(tmp_path / "model")
    tiny_tokenizer().save_pretrained(tmp_path / "model")
    requests = [
        Score(r.prompt, r.continuation, intervention=steering(n, width=64)) for n, r in enumerate(SCORES)
    ]

    def answers(**args):
        with Engine(Checkpoint(str(tmp_path / "model"), ModelArgs(**args)), Cache(tmp_path)) as engine:
            found = [answer.log_probability for answer in engine.run(requests)]
            assert (engine.computed, engine.why_not_sharing) == (len(requests), None)
            return found

    model = AutoModelForCausalLM.from_pretrained(
        tmp_path / "model", quantization_config=BitsAndBytesConfig(**settings), device_map="cpu"
    )
    expected = [oracle.log_likelihood(model, r.prompt, r.continuation, r.intervention)[0] for r in requests]
    assert answers() != pytest.approx(expected, abs=0.02)
    assert answers(**settings) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("args", "cause"),
    [("load_in_4bit=true,load_in_8bit=true", "not both"), ("bnb_4bit_quant_type=nf4", "needs load_in_4bit")],
)
def test_quantising_keys_that_would_do_nothing_are_refused(one_question, tiny_folder, args, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(tiny_folder, "t.yaml", model_args=args)


def test_an_offloaded_model_takes_no_adapter_and_keeps_its_files(one_question, tiny_folder):
    shutil.copytree(tiny_folder, "model")
    with_lora(tiny_model()).save_pretrained("adapter")
    args = {"max_memory": {"cpu": "100KB"}, "offload_folder": "offloaded"}
    with pytest.raises(InputError, match="some is offloaded"):
        evaluate("model", "t.yaml", adapter="adapter", model_args=args)
    assert Path("model/model.safetensors").read_bytes() == Path(tiny_folder, "model.safetensors").read_bytes()


@pytest.mark.parametrize("settings", QUANTISED, ids=["4", "8"])
def test_gradients_pass_through_quantised_layers(tmp_path, settings):
    tiny_model(hidden_size=64, head_dim=16, intermediate_size=128, initializer_range=0.05).save_pretrained(
        tmp_path
    )
    recipe = TrainingRecipe.model_construct(lora=Lora(rank=2, alpha=4, blocks="all"), learning_rate=0.01)

    def quantised():
        options = {"quantization_config": BitsAndBytesConfig(**settings), "device_map": "cpu"}
        return AutoModelForCausalLM.from_pretrained(tmp_path, **options)

    def gradients(model):
        learner = Learner(model, None, 1, recipe)
        for number, parameter in enumerate(learner.parameters.values()):
            torch.nn.init.normal_(parameter, std=0.01, generator=torch.Generator().manual_seed(number))
        learner.add_gradients(
            [TrainingExample(Score(each.prompt, each.continuation)) for each in SCORES], len(SCORES)
        )
        return [parameter.grad.flatten() for parameter in learner.parameters.values()]

    pairs = zip(gradients(quantised()), gradients(quantised().dequantize()), strict=True)
    assert min(torch.cosine_similarity(*pair, dim=0) for pair in pairs) > 0.98


@pytest.mark.network
def test_a_real_model_shares_in_8_bits_where_rounding_depends_on_the_batch():
    backend = Checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", ModelArgs(load_in_8bit=True, device="cpu"))
    prompt = backend.info.codec.prompt("The capital of France is", is_chat=False)
    with Engine(backend) as engine:
        paris, rome = engine.run(
            [Score(prompt, backend.info.codec.continuation("is", city)) for city in (" Paris", " Rome")]
        )
        assert engine.why_not_sharing is None
    assert paris.log_probability > rome.log_probability + 2
