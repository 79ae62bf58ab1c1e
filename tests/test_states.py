"""`hidden_states`, against plain hooks and transformers' own states."""

import numpy as np
import oracle
import pytest
import torch
from tiny import tiny_model, tiny_tokenizer, with_lora

from steering_harness import InputError, hidden_states
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions

TEXTS = ["Tea is hot.", "Tea is green and bitter."]
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Tea?"}]
MODEL, TOKENIZER = tiny_model(), tiny_tokenizer()
DEPTH = MODEL.config.num_hidden_layers
VECTOR = torch.linspace(-1, 2, MODEL.config.hidden_size)


def read(texts=TEXTS, model=MODEL, **options):
    return hidden_states(model, texts, tokenizer=TOKENIZER, no_cache=True, **options)


def hooked(tokens, prompt_length, steering=None, model=MODEL):
    """[layers, tokens, width]"""
    return torch.stack(list(oracle.forward(model, tokens, prompt_length, steering)[1].values()))


def steering_of(layers, positions="all", operator="add"):
    return Intervention(dict.fromkeys(layers, VECTOR.numpy()), 2.0, Positions(positions), operator)


def chat_tokens(turns):
    text = TOKENIZER.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    return TOKENIZER.encode(text, add_special_tokens=False)


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_layer_k_is_transformers_state_k_plus_1_but_the_last_is_before_the_norm():
    found = read(read_positions="all")
    assert found.layers == tuple(range(DEPTH))
    for text, states, token_ids in zip(TEXTS, found.states, found.token_ids, strict=True):
        inputs = TOKENIZER(text, return_tensors="pt").input_ids
        with torch.no_grad():
            own = torch.cat(MODEL(inputs, output_hidden_states=True).hidden_states)
            assert_close(states[:-1], own[1:-1])
            assert_close(MODEL.model.norm(states[-1]), own[-1])
        assert list(token_ids) == inputs[0].tolist()
    assert "".join(found.tokens[0]) == f"<s>{TEXTS[0]}"


def test_by_default_it_reads_the_last_token_of_each_text():
    found = read(np.array(TEXTS))
    expected = [hooked(tokens, len(tokens))[:, -1:] for tokens in TOKENIZER(TEXTS).input_ids]
    assert_close(found.stacked(), torch.stack(expected))
    assert (found.tokens, found.positions) == ([(".",), (".",)], [(11,), (24,)])
    assert repr(found).startswith("HiddenStates(2 texts, 2 tokens, layers [0, 1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "steering"),
    [
        ({"layer": 1}, steering_of([1])),
        ({"layer": "0-1", "positions": "last_prompt"}, steering_of([0, 1], "last_prompt")),
        ({"layer": 1, "positions": "response", "operator": "rotate"}, steering_of([1], "response", "rotate")),
        ({"layer": 0, "positions": [[2, -2]]}, steering_of([0], (2, -2))),
    ],
)
def test_steered_states_equal_those_of_a_plain_hook(options, steering):
    replies = [" Yes.", " No, sweet."]
    found = read(replies=replies, read_positions="all", vector=VECTOR, strength=2, **options)
    for text, reply, states in zip(TEXTS, replies, found.states, strict=True):
        assert_close(states, hooked(TOKENIZER.encode(text + reply), len(TOKENIZER.encode(text)), steering))


def test_what_is_read_is_apart_from_what_is_steered():
    steered = {"vector": VECTOR, "layer": 1, "positions": "prompt", "strength": 2}
    found = read(TEXTS[0], read_layers=[2, "0"], read_positions=[-1, 3], **steered)
    tokens = TOKENIZER.encode(TEXTS[0])
    assert (found.layers, found.positions, found.tokens) == ((0, 2), [(3, 11)], [("a", ".")])
    assert_close(found.states[0], hooked(tokens, 12, steering_of([1], "prompt"))[[0, 2]][:, [3, 11]])


@pytest.mark.slow
@pytest.mark.parametrize(
    "given",
    [
        {"texts": [*QUESTION, {"role": "assistant", "content": "Yes."}]},
        {"texts": [QUESTION], "replies": "Yes."},
    ],
)
def test_a_conversations_reply_is_read_from_the_last_prompt_token_on(given):
    prompt = chat_tokens(QUESTION)
    expected = hooked(prompt + TOKENIZER.encode("Yes.")[1:], len(prompt))[:, len(prompt) - 1 :]
    found = read(**given, read_positions="response")
    assert found.tokens[0][1:] == tuple("Yes.")
    assert_close(found.states[0], expected)
    assert_close(read(**given, read_positions="response", pooling="mean").states[0], expected.mean(1))
    assert_close(read(**given, read_positions="response", pooling="last").states[0], expected[:, -1])


def test_a_text_may_be_the_users_turn():
    found = read("Tea?", read_positions="all", apply_chat_template=True)
    assert list(found.token_ids[0]) == chat_tokens(QUESTION[1:])


def test_a_users_operator_steers():
    def stretch(states, vectors, strengths):
        return states * (1 + strengths * vectors)

    clean = read(read_layers=1).stacked()
    found = read(read_layers=1, vector=VECTOR, layer=1, strength=2, operator=stretch)
    assert_close(found.stacked(), clean * (1 + 2 * VECTOR))


@pytest.mark.slow
def test_an_adapter_is_scaled():
    adapted, tokens = with_lora(tiny_model()), TOKENIZER.encode(TEXTS[0])
    for scale, model in (1, adapted), (0, MODEL):
        found = read(TEXTS[0], adapted, adapter_scale=scale)
        assert_close(found.states[0], hooked(tokens, len(tokens), model=model)[:, -1:])


def test_cached_states_need_no_weights_and_may_be_edited(tiny_folder, write, capsys):
    first = hidden_states(tiny_folder, TEXTS, read_layers=1)
    expected = first.stacked()
    first.states[0].zero_()
    assert "Loading" in capsys.readouterr().err
    assert torch.equal(hidden_states(tiny_folder, TEXTS, read_layers=1).stacked(), expected)
    assert "Loading" not in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": [1]}, "layers: `read_layers` and `read_positions` say what is read"),
        ({"layer": 1}, "layer: `read_layers`"),
        ({"positions": "all"}, "positions: `read_layers`"),
        ({"read_layers": 99}, "read_layers: layer 99 does not exist"),
        ({"read_layers": -1}, "read_layers: layer -1 is not a block number"),
        ({"read_layers": []}, "read_layers"),
        ({"read_positions": "last_promt"}, "did you mean 'last_prompt'"),
        ({"read_positions": 20}, "text 0: position 20 is out of range"),
        ({"read_positions": []}, "text 0: .* has none at positions"),
        ({"pooling": "max"}, "pooling: should be 'mean' or 'last'"),
        ({"texts": []}, "texts"),
        ({"texts": [1]}, "texts: should be a valid string"),
        ({"texts": [{"role": "user"}]}, "'content' is missing"),
        ({"texts": [QUESTION, "Tea."]}, "needs apply_chat_template=True"),
        ({"texts": [{"role": "assistant", "content": "Yes."}]}, "needs a turn before it"),
        ({"replies": ["Yes."]}, "2 texts, but 1 replies"),
        ({"vector": VECTOR, "layer": 1, "strength": [1, 2]}, "not a sweep"),
        ({"output_path": "out"}, "output_path has no effect"),
        ({"set": {"prompt_format": "chat"}}, "set prompt_format has no effect"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(**options)


def test_texts_of_different_lengths_cannot_be_stacked():
    with pytest.raises(InputError, match="different numbers of tokens"):
        read(read_positions="all").stacked()
