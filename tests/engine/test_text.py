"""Between text and tokens, and the specifications of layers and positions."""

import numpy as np
import oracle
import pytest
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from tiny import BOS, EOS, engine_for, tiny_model, tiny_tokenizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from steering_harness.base.errors import InputError
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.reply_reader import ReplyReader, read_reply
from steering_harness.engine.requests import Generate, rolling_windows
from steering_harness.engine.text import TextCodec
from steering_harness.steering.layers import layer_label, resolve_layers
from steering_harness.steering.positions import Positions

TOKENIZER = tiny_tokenizer()
CODEC = TextCodec(TOKENIZER, [])
QUESTION = [{"role": "user", "content": "Hi"}]
PIECES = ["<s>", "</s>", "▁", "a", "b", "c", "\n", "▁a", "▁b", "ab", "▁ab"]


def bare(text):
    return tuple(TOKENIZER.encode(text, add_special_tokens=False))


def sentencepiece_codec():
    """Like Llama 2's tokenizer: it merges letters, and puts a space before a text."""
    merges = [("▁", "a"), ("▁", "b"), ("▁a", "b"), ("a", "b")]
    core = Tokenizer(models.BPE({piece: index for index, piece in enumerate(PIECES)}, merges))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    core.decoder = decoders.Metaspace(prepend_scheme="first")
    return TextCodec(PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>"), [])


def test_chat_has_exactly_one_bos():
    text = CODEC.template.render(QUESTION)
    assert text == "<s>[user]Hi</s>[assistant]\n"
    expected = (BOS, *bare("[user]Hi"), EOS, *bare("[assistant]\n"))
    assert CODEC.prompt(text, is_chat=True) == expected
    assert TextCodec(TOKENIZER, [], ModelArgs(add_bos_token=True)).prompt(text, is_chat=True) == expected


@pytest.mark.parametrize(("text", "rest"), [("Hi", "Hi"), ("<s>Hi", "Hi"), ("", "")])
def test_plain_text_has_exactly_one_bos(text, rest):
    assert CODEC.prompt(text, is_chat=False) == (BOS, *bare(rest))


@pytest.mark.parametrize(
    ("template", "add_bos_token", "start"),
    [("$A", None, ()), ("$A", True, (BOS,)), ("<s> $A", False, ()), ("<s> $A </s>", None, (BOS,))],
)
def test_plain_text_starts_as_the_tokenizer_or_the_option_says(template, add_bos_token, start):
    tokenizer = tiny_tokenizer()
    specials = [("<s>", BOS), ("</s>", EOS)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=specials
    )
    assert TextCodec(tokenizer, [], ModelArgs(add_bos_token=add_bos_token)).prompt(
        "Hi", is_chat=False
    ) == start + bare("Hi")


def test_a_last_assistant_message_is_continued():
    assert (
        CODEC.template.render([*QUESTION, {"role": "assistant", "content": "I"}])
        == "<s>[user]Hi</s>[assistant]I"
    )


def test_a_missing_or_refusing_chat_template_is_named():
    tokenizer = tiny_tokenizer(chat=False)
    with pytest.raises(InputError, match="no chat template"):
        TextCodec(tokenizer, []).template.render(QUESTION)
    tokenizer.chat_template = "{{ raise_exception('No system role') }}"
    with pytest.raises(InputError, match="No system role"):
        TextCodec(tokenizer, []).template.render(QUESTION)


@pytest.mark.parametrize(
    ("prompt", "text", "pieces"),
    [
        ("c", " ab", ["▁ab"]),
        ("c", "ab", ["ab"]),
        ("c\n", "b", ["b"]),
        # Encoded together, these would merge across the boundary and change the last prompt token.
        ("a", "b", ["b"]),
        ("c ", "ab", ["ab"]),
        ("", "ab", ["▁ab"]),
    ],
)
def test_a_continuation_spells_its_text_after_the_unchanged_prompt(prompt, text, pieces):
    codec = sentencepiece_codec()
    tokens = codec.continuation(prompt, text)
    assert [PIECES[token] for token in tokens] == pieces
    assert codec.decode(codec.prompt(prompt, False) + tokens, skip_special_tokens=True) == prompt + text


@pytest.mark.parametrize(
    ("text", "until", "generated", "reply"),
    [
        ("one\n\ntwo", ["\n\n"], "one\n\n", "one"),
        ("one. two\n", ["\n", "."], "one.", "one"),
        ("aaab!", ["aab"], "aaab", "a"),
        ("abcd", ["bc", "abc"], "abc", ""),
        ("你好。再见", ["。"], "你好。", "你好"),
        ("one</s>two", [], "one</s>", "one"),
        ("one<unused>two", ["<unused>"], "one<unused>", "one"),
        ("one , two", ["x"], "one , two", "one , two"),
        ("one", [""], "one", "one"),
    ],
)
def test_a_reply_ends_at_its_first_stop(text, until, generated, reply):
    reader = ReplyReader(Generate((5,), 100, tuple(until)), CODEC)
    for token in bare(text):
        if reader.stop_reason is None:
            reader.add(token)
    assert tuple(reader.tokens) == bare(generated)
    assert (reader.reply().response, reader.reply().answer) == (reply, reply)


def test_an_ordinary_token_can_be_an_end_token():
    reply = read_reply(bare("Hi!"), Generate((5,), 100), TextCodec(TOKENIZER, bare("!")))
    assert (reply.response, reply.stop_reason) == ("Hi", "end_token")


def test_generation_stops_at_a_stop_string():
    model = tiny_model()
    whole = oracle.greedy(model, (5, 6), 20)
    end, stop = next((n, s) for n in range(3, 20) if (s := TOKENIZER.decode(whole[n - 2 : n])).isascii())
    replies = engine_for(model).run([Generate((5, 6), 20, (stop,)), Generate((5, 6), 20)])
    assert replies == [whole[:end], whole]


@pytest.mark.parametrize("context", [1, 2, 5, 8])
def test_rolling_windows_are_those_of_lm_eval(context):
    for length in range(20):
        tokens = list(range(100, 100 + length))
        expected = map(make_disjoint_window, get_rolling_token_windows(tokens, BOS, context, context_len=1))
        windows = rolling_windows(tuple(tokens), BOS, context)
        assert [(list(w.prompt), list(w.continuation)) for w in windows] == list(expected)


@pytest.mark.parametrize(
    ("spec", "blocks", "layers"),
    [
        (0, 30, (0,)),
        ("29", 30, (29,)),
        ("67%", 30, (20,)),
        ("67%", 28, (19,)),
        ("67 %", 32, (21,)),
        ("50%", 5, (2,)),
        # An exact tie, which floating point would put at 27.500000000000004.
        ("55%", 50, (27,)),
        ("12.5%", 32, (4,)),
        ("0%", 30, (0,)),
        ("100%", 30, (29,)),
        ("10-12", 30, (10, 11, 12)),
        ("all", 3, (0, 1, 2)),
    ],
)
def test_layer_specs(spec, blocks, layers):
    assert resolve_layers(spec, blocks) == layers
    assert resolve_layers(layer_label(layers), blocks) == layers


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (30, "0 to 29"),
        ("9-30", "0 to 29"),
        ("5-3", "backwards"),
        ("101%", "deeper"),
        (-1, "not a"),
        (0.6, "not a"),
    ],
)
def test_bad_layer_specs(spec, cause):
    with pytest.raises(ValueError, match=cause):
        resolve_layers(spec, 30)


@pytest.mark.parametrize(
    ("which", "steered"),
    [
        ("all", [0, 1, 2, 3, 4]),
        ("prompt", [0, 1, 2]),
        ("last_prompt", [2]),
        ("response", [2, 3, 4]),
        ((0, 4), [0, 4]),
        ((-1, -3), [0, 2]),
    ],
)
def test_positions_in_a_prompt_of_three_tokens(which, steered):
    assert np.flatnonzero(Positions(which).mask(3, 5)).tolist() == steered
    assert Positions(which).fault(3, 5) is None


@pytest.mark.parametrize(
    ("which", "cause"), [((0, 5), "position 5"), ((-4,), "position -4"), ((3, 4), "past")]
)
def test_positions_that_could_leave_a_row_unsteered(which, cause):
    assert cause in Positions(which).fault(3, 5)


def test_special_tokens_are_hidden_unless_they_mark_reasoning():
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    tokens = tokenizer.encode("[THINK]Yes?[/THINK]<pad>No, café.", add_special_tokens=False)
    assert TextCodec(tokenizer, []).shown(tokens) == "[THINK]Yes?[/THINK]No, café."
