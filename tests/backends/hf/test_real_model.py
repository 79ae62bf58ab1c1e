"""The engine against the plain hook on a real checkpoint, in float32."""

import numpy as np
import oracle
import pytest
from tiny import with_lora
from transformers import AutoModelForCausalLM

from steering_harness.backends.hf.checkpoint import Checkpoint
from steering_harness.backends.hf.loaded_model import LoadedModel
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Generate, Score
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions

pytestmark = pytest.mark.network

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
POSITIONS = [None, "last_prompt", "prompt", "response", "all", (1, -1)]
TEXTS = ["My favourite thing is", "My favourite thing about the sea, if I must choose, is"]


@pytest.fixture(scope="module")
def checkpoint():
    return Checkpoint(NAME, ModelArgs(device="cpu"))


@pytest.mark.slow
@pytest.mark.parametrize(("lora", "batch_sizes"), [(False, [1, None]), (True, [4])], ids=["base", "lora"])
def test_smollm2_matches_a_plain_hook(checkpoint, lora, batch_sizes):
    codec = checkpoint.info.codec
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype="float32")
    if lora:
        model = with_lora(model, target_modules=["q_proj", "v_proj", "down_proj"])
    # Long enough to change what the model says, in a residual stream whose norm is in the hundreds.
    vector = 8 * np.random.default_rng(0).standard_normal(checkpoint.info.width, dtype=np.float32)
    prompts = [codec.prompt(text, is_chat=False) for text in TEXTS]
    continuation = codec.continuation(TEXTS[0], " a quiet morning")
    generations, scores = [], []
    for index, positions in enumerate(POSITIONS):
        steered = positions and Intervention({20: vector}, 1.0, Positions(positions))
        generations.append(Generate(prompts[(index + lora) % 2], 3, intervention=steered))
        scores.append(Score(prompts[(index + lora + 1) % 2], continuation, intervention=steered))

    def plain(copies):
        found = [
            oracle.log_likelihood(model, r.prompt, r.continuation, r.intervention, copies) for r in scores
        ]
        return np.array([total for total, _ in found]) / len(continuation)

    replies = [oracle.greedy(model, r.prompt, 3, r.intervention, codec.end_tokens) for r in generations]
    assert len(set(replies)) > len(prompts), "steering must matter for this test to mean anything"
    expected = plain(copies=1)
    backend = LoadedModel(model, codec.tokenizer, ModelArgs()) if lora else checkpoint
    for batch_size in batch_sizes:
        with Engine(backend, batch_size=batch_size) as engine:
            assert engine.run(generations) == replies
            found = np.array([answer.log_probability for answer in engine.run(scores)]) / len(continuation)
            assert engine.why_not_sharing is None
        deviation = np.abs(found - expected).max()
        # Some processors round differently at each batch size, in the plain path too.
        assert deviation <= 1e-4 or deviation <= np.abs(plain(copies=8) - expected).max()
