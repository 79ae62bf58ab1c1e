"""The analysis `states`, against a plain hook."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from tiny import tiny_model, tiny_tokenizer

from steering_harness import InputError, evaluate, load_results

MODEL, TOKENIZER = tiny_model(), tiny_tokenizer()
VECTOR = torch.randn(MODEL.config.hidden_size, generator=torch.Generator().manual_seed(0))


def run(states, positions="response", keys=None, **options):
    task = {
        "task": "t",
        "dataset_path": [{"q": "One word"}, {"q": "Two more words"}],
        "doc_to_text": "q",
        "doc_to_target": " then",
        "generation_kwargs": {"max_gen_toks": 3, "until": []},
        "steering": {"vector": VECTOR, "layer": 1, "strength": [0, 2], "positions": positions},
        "analyses": [{"analysis": "states", **states}],
    }
    return evaluate(MODEL, task | (keys or {}), tokenizer=TOKENIZER, **options)


def hooked(tokens, strength, first_steered):
    """[layers, tokens, width]"""
    outputs = []

    def hook(block, _inputs, states):
        if block is MODEL.model.layers[1]:
            states = states + strength * VECTOR * (torch.arange(len(tokens)) >= first_steered)[:, None]
        outputs.append(states[0])
        return states

    handles = [block.register_forward_hook(hook) for block in MODEL.model.layers]
    with torch.no_grad():
        MODEL(torch.tensor([tokens]))
    for handle in handles:
        handle.remove()
    return torch.stack(outputs).numpy()


@pytest.mark.slow
@pytest.mark.parametrize("output_type", ["generate_until", "loglikelihood", "hidden_states"])
def test_the_file_holds_each_rows_states_steered_or_not(write, output_type):
    results = run(
        {"read_layers": [2, 1], "read_positions": "all"}, keys={"output_type": output_type}, output_path="out"
    )
    (path,) = Path("out").rglob(results["state_files"]["t"])
    tensors, rows = load_file(path), results["samples"]["t"]
    assert [row["strength"] for row in rows] == [0, 0, 2, 2]
    for number, (row, loaded) in enumerate(zip(rows, load_results("out").samples["t"], strict=True)):
        tokens, prompt = tensors[f"{number}.token_ids"].tolist(), TOKENIZER.encode(row["prompt"])
        reply = {"generate_until": row.get("response"), "loglikelihood": " then", "hidden_states": ""}[
            output_type
        ]
        assert (tokens[: len(prompt)], TOKENIZER.decode(tokens[len(prompt) :])) == (prompt, reply)
        expected = hooked(tokens, row["strength"], len(prompt) - 1)[[1, 2]]
        np.testing.assert_allclose(tensors[f"{number}.states"], expected, atol=1e-4)
        np.testing.assert_array_equal(loaded.states.states, tensors[f"{number}.states"])


def test_by_default_it_is_the_last_prompt_token_at_every_layer_and_in_every_arm(write):
    samples = run({}, keys={"controls": ["clean", "noise"]}).samples["t"]
    assert {sample.states.states.shape for sample in samples} == {(len(MODEL.model.layers), 1, len(VECTOR))}
    for sample in (each for each in samples if each.arm == "clean"):
        expected = hooked(TOKENIZER.encode(sample.prompt), 0, 0)[:, -1:]
        np.testing.assert_allclose(sample.states.states, expected, atol=1e-4)


def test_states_outlast_rescoring(write, cli):
    before = run({}, output_path="old").samples["t"][-1].states.states
    assert cli("judge", "old", "--judge", "length", "--output_path", "new")[0] == 0
    np.testing.assert_array_equal(load_results("new").samples["t"][-1].states.states, before)


@pytest.mark.parametrize(
    ("states", "positions", "fault"),
    [
        ({"read_layers": 99}, "all", "layer 99 does not exist"),
        ({"read_positions": {"indices": [-99]}}, "all", "position -99 is out of range"),
        ({"read_positions": "thinking"}, "all", "use positions: response"),
        ({}, "answer", "use positions: response"),
    ],
)
def test_what_cannot_be_read_is_refused_before_any_work(states, positions, fault):
    with pytest.raises(InputError, match=fault):
        run(states, positions, dry_run=True)


def test_too_many_states_are_refused(monkeypatch):
    monkeypatch.setattr("steering_harness.analyses.kinds.states.MAX_GIGABYTES", 1e-6)
    with pytest.raises(InputError, match="more than the limit"):
        run({}, dry_run=True)
