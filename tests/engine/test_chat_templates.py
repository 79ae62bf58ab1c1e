"""How prompts ask for thinking or do without it, and how markers are found."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reasoners import FINAL, GEMMA_4, GPT_OSS, HAS_A_SWITCH, OFF_BY_DEFAULT, OPENS_THINKING, THINK_TAGS
from scripted import (
    QUESTION,
    empty_folder,  # noqa: F401
    scoring_task,
)
from transformers.utils import chat_template_utils

from steering_harness import InputError, evaluate
from steering_harness.backends.scripted import PLAIN_CHAT, ScriptedBackend, byte_tokenizer
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.reply_reader import read_reply
from steering_harness.engine.requests import Generate, Phase, Thinking
from steering_harness.engine.text import TextCodec
from steering_harness.engine.thinking_in_text import without_reasoning

EMPTY = "<think>\n\n</think>\n\n"
ASKED = [{"role": "user", "content": "Use <think>."}]


def codec_of(family, **args):
    return TextCodec(byte_tokenizer(**family), [], ModelArgs(**args))


def turn(codec, messages=ASKED, **options):
    text = codec.template.render(messages, **options)
    return (
        text.rpartition("assistant")[2].removeprefix("]")
        if "assistant" in text
        else text.rpartition("model\n")[2]
    )


@pytest.mark.parametrize(
    ("family", "usual", "on", "off", "before_an_answer"),
    [
        ({}, "", "", "", ""),
        ({"special": THINK_TAGS}, "", "", "<think></think>", ""),
        (HAS_A_SWITCH, "", "", EMPTY, EMPTY),
        (OPENS_THINKING, "<think>\n", "<think>\n", EMPTY, EMPTY),
        (OFF_BY_DEFAULT, "</think>", "<think>", "</think>", "</think>"),
        (GPT_OSS, "", "", FINAL, FINAL),
        (GEMMA_4, "", "", "<|channel>thought\n<channel|>", ""),
    ],
)
def test_the_start_of_the_models_turn(family, usual, on, off, before_an_answer):
    codec = codec_of(family)
    assert [turn(codec, thinking=wanted) for wanted in (None, True, False)] == [usual, on, off]
    assert turn(codec, at_answer=True) == before_an_answer
    assert turn(codec, [*ASKED, {"role": "assistant", "content": "It is"}]) == f"{before_an_answer}It is"
    assert turn(codec_of(family, enable_thinking=False), thinking=True) == off
    assert turn(codec_of(family, chat_template_args={"enable_thinking": True}), thinking=False) == on


@pytest.mark.parametrize("family", [HAS_A_SWITCH, OPENS_THINKING])
def test_a_prefix_may_start_the_thinking(family):
    codec, messages = codec_of(family), [*ASKED, {"role": "assistant", "content": "<think>\nFirst,"}]
    assert turn(codec, messages) == "<think>\nFirst,"
    assert codec.template.phase_after(codec.template.render(messages)) is Phase.THINKING


def test_after_examples_that_show_no_thinking_the_block_is_opened_if_it_is_asked_for():
    codec, shots = codec_of(HAS_A_SWITCH), [*ASKED, {"role": "assistant", "content": "7"}, *ASKED]
    assert [turn(codec, shots, thinking=wanted) for wanted in (None, True, False)] == ["", "<think>\n", EMPTY]


def test_a_prefix_that_opens_thinking_replaces_the_templates_closer():
    assert (
        turn(codec_of(OFF_BY_DEFAULT), [*ASKED, {"role": "assistant", "content": "<think>So"}]) == "<think>So"
    )


def test_a_template_that_only_speaks_of_the_tags_gets_no_block_by_default():
    codec = codec_of(
        {"template": "[system]Reason in <think> </think> tags." + PLAIN_CHAT, "special": THINK_TAGS}
    )
    assert (turn(codec, at_answer=True), turn(codec, thinking=False)) == ("", "<think></think>")


def test_the_switch_may_be_a_reasoning_effort():
    family = {"template": "{{ reasoning_effort | default('none') }}" + PLAIN_CHAT, "special": THINK_TAGS}
    starts = [codec_of(family).template.render(ASKED, wanted)[:4] for wanted in (None, True, False)]
    assert starts == ["none", "high", "none"]
    assert codec_of(family, reasoning_effort="low").template.render(ASKED, True).startswith("low")


def test_a_format_that_only_the_template_knows():
    template = (
        "{% for turn in messages %}<|from|>{{ turn.role }}"
        "{% if turn.reasoning_content %}<|aside|>{{ turn.reasoning_content }}<|over|><|from|>assistant"
        "{% endif %}<|aloud|>{{ turn.content }}<|over|>{% endfor %}"
        "{% if add_generation_prompt %}<|from|>assistant{% endif %}"
    )
    codec = codec_of({"template": template, "special": ["<|from|>", "<|aside|>", "<|aloud|>", "<|over|>"]})
    assert turn(codec, at_answer=True) == turn(codec, thinking=False) == "<|aloud|>"
    assert answer_of(codec, "<|aside|>12<|over|><|from|>assistant<|aloud|>7<|over|>") == "7"


def test_think_end_token_does_not_make_plain_text_thinking():
    template = codec_of({"special": ["<|done|>"]}, think_end_token="<|done|>").template
    assert template.phase_after(template.render(ASKED)) is Phase.THINKING
    assert template.phase_after("Q: 3 + 4\nA:") is Phase.UNDECIDED


def test_a_marker_in_the_users_text_opens_nothing():
    template = codec_of(HAS_A_SWITCH).template
    assert template.phase_after(template.render(ASKED)) is Phase.UNDECIDED
    assert template.phase_after("Reason in <think> tags.\nAnswer:") is Phase.UNDECIDED
    assert template.phase_after("Answer: <think>\n") is Phase.THINKING


def answer_of(codec, *pieces, phase=Phase.ANSWER):
    """Each piece is encoded apart, so that a marker can be spelt in other tokens than its own."""
    tokens = [token for piece in pieces for token in codec.tokenizer.encode(piece)]
    request = Generate((0,), 1000, thinking=Thinking(phase, 1000, 1100), has_room=True)
    return read_reply([*tokens, codec.tokenizer.eos_token_id], request, codec).answer


def test_a_model_with_tokens_for_its_markers_may_spell_them_out_as_text():
    codec = codec_of(HAS_A_SWITCH)
    assert answer_of(codec, "<think>a</th", "ink>b</think><th", "ink>c") == "<think>c"
    assert answer_of(codec, "<reasoning>a</reasoning>b") == "<reasoning>a</reasoning>b"


@pytest.mark.parametrize(
    "fields",
    [
        {"thinking": {"open": "<|ponder|>", "close": "<|done|>"}, "content": {}},
        {"reasoning_content": {"open_pattern": r"<\|ponder\|>\s*", "close": ["<|done|>"]}, "content": {}},
        {
            "thinking": {"open_pattern": r"(?:<\|ponder\|>)?(?=.*<\|done\|>)", "close": "<|done|>"},
            "content": {},
        },
    ],
)
def test_markers_that_the_tokenizer_declares_come_first(fields):
    tokenizer = byte_tokenizer(special=[*THINK_TAGS, "<|ponder|>", "<|done|>"])
    tokenizer.response_template = {"start_anchor": "[assistant]", "fields": fields}
    reply = "<|ponder|>Maybe 12.<|done|>It is 7."
    assert tokenizer.parse_response(reply, prefix="[assistant]")["content"] == "It is 7."
    assert answer_of(TextCodec(tokenizer, []), reply) == "It is 7."


def test_a_declared_header_and_end_of_the_answer_are_no_part_of_it():
    tokenizer = byte_tokenizer(special=THINK_TAGS)
    fields = {
        "thinking": {"open": "<think>", "close": "</think>"},
        "content": {"open": "<response>\n", "close": "</response>"},
    }
    tokenizer.response_template = {"start_anchor": "[assistant]", "fields": fields}
    assert answer_of(TextCodec(tokenizer, []), "<think>12</think>\n<response>\n7</response>") == "7"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>Yes.</think>\n\nNo.", "No."),
        ("<THINKING>No.</THINKING>Yes.<think>No.</think> Yes.", "Yes. Yes."),
        ("[THINK]Yes.[/THINK]No.", "No."),
        ("◁think▷Yes.◁/think▷No.", "No."),
        ("Yes.</think>No.", "No."),
        (f"<|channel|>analysis<|message|>Yes.<|end|><|start|>assistant{FINAL}No.<|end|>", "No."),
        ("<think>Yes.</think>No.</think>", "No.</think>"),
        ("<think>Yes, I detect", None),
        ("<think>No.</think>Yes.<think>Or", None),
        (
            "Put it between <think> and </think>, or `<thought>`.",
            "Put it between <think> and </think>, or `<thought>`.",
        ),
        (" No.", " No."),
    ],
)
def test_markers_in_ordinary_text(reply, answer):
    assert answer_of(codec_of({}), reply) == without_reasoning("", reply) == answer


def test_saved_text_may_follow_a_prompt_that_opens_a_block():
    assert without_reasoning("assistant\n<think>\n", "Yes.") is None
    assert without_reasoning(f"assistant\n{EMPTY}", "Yes.") == "Yes."
    assert without_reasoning("Reason in <think> tags.\nassistant\n", "Yes.") == "Yes."


@pytest.mark.slow
@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*THINK_TAGS, "a.", "b\n", "\n", "<"]), min_size=1, max_size=8).map("".join))
def test_tokens_and_text_give_one_answer(reply):
    answers = [answer_of(codec, reply) for codec in CODECS]
    assert answers == [without_reasoning("", reply)] * 2


CODECS = codec_of({}), codec_of(HAS_A_SWITCH)


def test_no_prompt_depends_on_the_day(monkeypatch):
    form = "%A %-d %B %Y, %H:%M"
    backend = ScriptedBackend(chat_template=f"[system]{{{{ strftime_now('{form}') }}}}" + PLAIN_CHAT)

    def run_on(day, **options):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return cls(2030, 3, day, tzinfo=tz)

        monkeypatch.setattr(chat_template_utils, "datetime", Clock)
        with backend.installed():
            results = evaluate("scripted", scoring_task(prompt_format="chat"), **options)
        date = results["samples"]["t"][0]["prompt"].partition("[user]")[0]
        return date, results["model"]["template_date"], results["run"]["requests_computed"]

    assert run_on(1) == ("[system]Thursday 1 January 2026, 00:00", "2026-01-01", 1)
    assert run_on(2) == ("[system]Thursday 1 January 2026, 00:00", "2026-01-01", 0)
    assert run_on(2, model_args="template_date=2031-05-09") == (
        "[system]Friday 9 May 2031, 00:00",
        "2031-05-09",
        1,
    )
    with pytest.raises(InputError, match="2026-03-31"):
        run_on(2, model_args="template_date=9/5/31")


@pytest.mark.parametrize(
    "model_args",
    [
        {"chat_template_args": {"reasoning_effort": "low"}},
        "reasoning_effort=low",
        'chat_template_args={"reasoning_effort": "low"}',
    ],
)
def test_a_template_takes_the_users_arguments(model_args):
    template = "[system]Effort: {{ reasoning_effort | default('medium') }}" + PLAIN_CHAT
    with ScriptedBackend(chat_template=template).installed():
        results = evaluate("scripted", scoring_task(prompt_format="chat"), model_args=model_args)
    (sample,) = results["samples"]["t"]
    assert sample["prompt"].startswith(f"[system]Effort: low[user]{QUESTION}")
