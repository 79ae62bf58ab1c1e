"""The engine shares only where it can show that to be exact."""

import oracle
import pytest
import torch
import transformers as tf
from tiny import GROUPED, WIDTH, engine_for, steering, tiny_model

from steering_harness import InputError, evaluate
from steering_harness.engine import hardware
from steering_harness.engine.requests import Generate, Score
from steering_harness.steering.edits import Edits

PUSH = torch.linspace(-3, 3, WIDTH)


def requests_of(*lengths):
    prompts = [tuple(range(5 + number, 5 + number + length)) for number, length in enumerate(lengths)]
    scores = [Score(prompt, (7, 8), intervention=steering()) for prompt in prompts]
    return scores, [Generate(prompt, 12, intervention=steering()) for prompt in prompts]


def assert_matches_a_plain_hook(model, *lengths):
    scores, generations = requests_of(*lengths)
    engine = engine_for(model)
    ends = engine.source.codec.end_tokens
    assert engine.run(generations) == [
        oracle.greedy(model, r.prompt, 12, r.intervention, ends) for r in generations
    ]
    expected = [oracle.log_likelihood(model, r.prompt, r.continuation, r.intervention)[0] for r in scores]
    assert [answer.log_probability for answer in engine.run(scores)] == pytest.approx(expected, abs=1e-3)
    return engine.why_not_sharing


def from_the_20th_token(_module, _inputs, states):
    states[:, 20:] += PUSH
    return states


@pytest.mark.parametrize("layer", [0, 1, 3])
def test_a_hook_of_the_owners_sees_ordinary_rows(layer):
    model = tiny_model()
    model.model.layers[layer].register_forward_hook(from_the_20th_token)
    assert "of your own" in assert_matches_a_plain_hook(model, 12, 30, 25)


def test_a_wrapper_of_the_owners_is_neither_shared_nor_cached():
    class Pushed(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, states):
            return from_the_20th_token(None, None, self.inner(states))

    model = tiny_model()
    model.model.layers[2].mlp = Pushed(model.model.layers[2].mlp)
    assert "of your own" in assert_matches_a_plain_hook(model, 12, 30)
    assert engine_for(model).source.identity != engine_for(model).source.identity


def test_a_hook_that_cannot_be_reproduced_is_refused():
    model = tiny_model()
    model.model.norm.register_forward_hook(from_the_20th_token)
    with pytest.raises(InputError, match="Its hooks"):
        engine_for(model).run(requests_of(30)[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_steering_comes_after_a_hook_that_skips_the_block(dtype):
    model = tiny_model().to(dtype)
    model.model.layers[1].register_forward_hook(lambda _module, inputs, _states: inputs[0])
    ((request,), _) = requests_of(10)
    expected, _ = oracle.log_likelihood(model, request.prompt, request.continuation, request.intervention)
    assert engine_for(model).run([request])[0].log_probability == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_the_check_fails_if_steering_is_lost_among_long_states(dtype, monkeypatch):
    model = tiny_model()
    model.model.embed_tokens.weight.data *= 1000
    assert len(engine_for(model.to(dtype)).run(requests_of(10)[0])) == 1
    monkeypatch.setattr(Edits, "apply", lambda _self, _spot, states, *_: states)
    with pytest.raises(InputError, match="steering was lost"):
        engine_for(model).run(requests_of(10)[0])


def test_llama_4_matches_a_plain_hook_past_its_floor_scale():
    attention = {"attention_chunk_size": None, "layer_types": ["full_attention"] * 4, "floor_scale": 32}
    torch.manual_seed(0)
    model = tf.Llama4ForCausalLM(tf.Llama4TextConfig(**GROUPED, **attention, head_dim=8, num_local_experts=2))
    assert assert_matches_a_plain_hook(model.eval(), 37, 90, 13)


@pytest.mark.parametrize(
    "lengths", [(90,), (4,) * 30, (38,)], ids=["long_row", "many_rows", "while_decoding"]
)
def test_a_fault_that_short_rows_cannot_show_is_found(lengths, monkeypatch):
    """As Llama 4 does, this model goes by a token's place in the forward."""
    mlp = tf.models.llama.modeling_llama.LlamaMLP
    usual = mlp.forward

    def by_place(self, states):
        return usual(self, states) * (1 + (torch.arange(states.shape[1]) >= 44))[:, None]

    monkeypatch.setattr(mlp, "forward", by_place)
    scores, generations = requests_of(*lengths)
    model, requests = tiny_model(), generations if lengths == (38,) else scores
    engine = engine_for(model)
    answers = engine.run(requests)
    assert "differed from a plain forward" in engine.why_not_sharing
    assert answers == engine_for(model, sharing=False).run(requests)


def test_no_sharing_takes_no_answer_that_was_shared(tiny_folder, one_question):
    runs = [evaluate(tiny_folder, "t.yaml", no_sharing=each)["run"] for each in (False, True, True, False)]
    assert [run["requests_computed"] for run in runs] == [1, 1, 0, 0]


def test_widened_bfloat16_products_round_as_pytorchs_do(monkeypatch):
    monkeypatch.setattr(hardware, "_WIDENED_WEIGHTS", 1 << 15)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(256, 300).bfloat16(), torch.randn(2, 9, 256).bfloat16()
    with torch.no_grad():
        exact = torch.nn.functional.linear(inputs.double(), layer.weight.double(), layer.bias.double())
        torch.testing.assert_close(
            hardware._widened_linear(layer, inputs), exact.bfloat16(), rtol=2**-7, atol=1e-6
        )
