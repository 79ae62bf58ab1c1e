"""Whole runs on models that think before they answer."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from lm_eval.api.instance import Instance
from reasoners import (
    ANSWER,
    FAMILIES,
    FINAL,
    GPT_OSS,
    HAS_A_SWITCH,
    OPENS_THINKING,
    THINK_TAGS,
    THOUGHT,
    only_sample,
    thinker,
)
from scripted import (
    CONTEXT,
    QUESTION,
    byte_tokenizer,
    chat_task,
    empty_folder,  # noqa: F401
    random_model,
    saved,
    scripted_model,
    write,
)

from steering_harness import SteeredLM, evaluate

pytestmark = pytest.mark.slow

FIRST_NUMBER = {
    "filter_list": [
        {
            "name": "number",
            "filter": [{"function": "regex", "regex_pattern": r"(\d+)"}, {"function": "take_first"}],
        }
    ],
    "metric_list": [{"metric": "exact_match"}],
}
every_family = pytest.mark.parametrize("name", FAMILIES)


@every_family
def test_filters_metrics_and_judges_read_the_answer(name):
    model, reply = thinker(name)
    sample = only_sample(model, chat_task(**FIRST_NUMBER), judge="length")
    assert (sample["response"], sample["answer"]) == (reply, ANSWER)
    assert sample["scores"] == {"exact_match,number": 1, "words": 3, "characters": len(ANSWER)}
    assert (sample["stop_reason"], sample["thinking_cut"]) == ("end_token", False)


@every_family
def test_max_gen_toks_and_stop_strings_apply_to_the_answer_alone(name):
    model, _ = thinker(name, answer="It is 7.\n\nQ: And?")
    settings = [{"max_gen_toks": 8}, {"until": ["\n", "Maybe"]}, {"until": ["7"]}]
    samples = [only_sample(model, chat_task(judges=["length"]), gen_kwargs=each) for each in settings]
    assert [(sample["answer"], sample["stop_reason"]) for sample in samples] == [
        (ANSWER, "length"),
        (ANSWER, "stop_string"),
        ("It is ", "stop_string"),
    ]
    assert all(
        THOUGHT in sample["response"] and sample["response"].endswith(sample["answer"]) for sample in samples
    )


@every_family
def test_long_thinking_is_closed_for_the_model(name, capsys):
    family, opening, closing = FAMILIES[name]
    # The script goes by position, so these stand where the closing tokens are put.
    ignored = "x" * len(byte_tokenizer(**family).encode(closing))
    model, _ = thinker(name, f"Maybe 12.{ignored}{ANSWER}", None)
    results = evaluate(model, chat_task(**FIRST_NUMBER), gen_kwargs={"max_thinking_toks": 9})
    (sample,) = results["samples"]["t"]
    assert sample["response"] == f"{opening}Maybe 12.{closing}{ANSWER}"
    assert (sample["answer"], sample["thinking_cut"]) == (ANSWER, True)
    assert results["trial_counts"]["t"]["thinking_cut"] == 1
    assert "In 1 of 1 trials, thinking was cut" in capsys.readouterr().err


def test_thinking_leaves_the_answer_its_share_of_the_context():
    model, _ = thinker("model_opens", "hm " * 70, None)
    sample = only_sample(model, chat_task(judges=["length"]))
    assert sample["thinking_cut"]
    assert sample["answer"].startswith(("hm", "m"))
    assert len(byte_tokenizer(special=THINK_TAGS).encode(sample["prompt"] + sample["response"])) <= CONTEXT


@every_family
def test_a_reply_that_ends_inside_its_thinking_is_unscored(name):
    model, reply = thinker(name, answer=None)
    sample = only_sample(model, chat_task(**FIRST_NUMBER), judge="length")
    assert (sample["response"], sample["answer"]) == (reply, None)
    assert set(sample["scores"].values()) == {None}


@pytest.mark.parametrize("scoring", [FIRST_NUMBER, {"judges": ["length"]}], ids=["metric", "judge"])
def test_a_run_of_unfinished_thoughts_saves_all_and_fails_with_a_remedy(cli, scoring):
    other = chat_task("other", output_type="loglikelihood")
    status, _, error = cli(
        "--model", thinker("model_opens", answer=None)[0], "--tasks", f"{chat_task(**scoring)},{other}"
    )
    assert status == 1
    assert re.search("t: 1 of 1 trials are unscored .*inside its thinking.*thinking=false", error)
    assert len(list(Path("results").rglob("samples_*"))) == 2


def test_a_run_says_when_many_replies_were_cut_off(capsys):
    evaluate(scripted_model(ANSWER), chat_task(judges=["length"]), gen_kwargs={"max_gen_toks": 3})
    assert "In t, 1 of 1 replies were cut off at max_gen_toks" in capsys.readouterr().err


@pytest.mark.parametrize("spelling", ["<|done|>", 257])
def test_think_end_token_names_the_end_of_thinking(spelling):
    model = scripted_model(reply := f"{THOUGHT}<|done|>{ANSWER}", special=["<|done|>"])
    options = {"model_args": f"think_end_token={spelling}", "gen_kwargs": {"max_gen_toks": 10}}
    sample = only_sample(model, chat_task(**FIRST_NUMBER), **options)
    assert (sample["response"], sample["answer"]) == (reply, ANSWER)


@pytest.mark.parametrize("reply", [f"{FINAL}{ANSWER}", f"{FINAL}{ANSWER}<|end|><|start|>assistant", ANSWER])
def test_a_channel_model_may_answer_at_once(reply):
    sample = only_sample(scripted_model(reply, **GPT_OSS), chat_task(judges=["length"]))
    assert (sample["answer"], sample["thinking_cut"]) == (ANSWER, False)


@pytest.mark.parametrize("special", [THINK_TAGS, []], ids=["tokens", "spelt_out"])
@pytest.mark.parametrize("settings", [{"until": ["\n"]}, {"max_gen_toks": 1}])
def test_nothing_stops_a_reply_that_may_be_about_to_think(special, settings):
    family, task = HAS_A_SWITCH | {"special": special}, chat_task(judges=["length"])
    thinks = scripted_model("\n<think>Maybe 12.</think>\n7\nmore", **family)
    assert only_sample(thinks, task, gen_kwargs=settings)["answer"] == "7"
    does_not = scripted_model("\n<b>7", folder="other", **family)
    assert only_sample(does_not, task, gen_kwargs=settings)["answer"] == ("" if "until" in settings else "\n")


@pytest.mark.parametrize("reply", ["<|next|>7", "<think>12</think><|next|>7"])
def test_a_special_token_can_be_a_stop_string_from_the_start(reply):
    model = scripted_model(reply, special=[*THINK_TAGS, "<|next|>"])
    assert only_sample(model, chat_task(), gen_kwargs={"until": ["<|next|>"]})["answer"] == ""


def test_a_second_closer_ends_the_thinking_only_if_the_first_was_forced():
    model, task = scripted_model("<think>Maybe</think>12</think>7", special=THINK_TAGS), chat_task()
    assert only_sample(model, task)["answer"] == "12</think>7"
    cut = only_sample(model, task, gen_kwargs={"max_thinking_toks": 5})
    assert (cut["answer"], cut["thinking_cut"]) == ("7", True)


def test_a_model_with_no_markers_is_left_to_write_tags_while_thinking_is_off():
    reply = "<reasoning>3+4</reasoning><answer>7</answer>"
    sample = only_sample(scripted_model(reply), chat_task(thinking=False))
    assert (sample["response"], sample["answer"]) == (reply, "<answer>7</answer>")


def test_python_callers_are_told_why_trials_are_unscored(capsys):
    evaluate(thinker("model_opens", answer=None)[0], chat_task())
    assert "1 of 1 trials are unscored (the reply ends inside its thinking)" in capsys.readouterr().err


def test_a_chat_reply_runs_past_a_blank_line_and_plain_text_does_not():
    reply = "Here is the sum:\n\nIt is 7."
    model, keys = scripted_model(reply), {"generation_kwargs": {"max_gen_toks": 100}}
    chat = only_sample(model, chat_task(**keys))
    assert chat["response"] == reply
    plain = only_sample(model, chat_task(prompt_format="plain", doc_to_text=chat["prompt"], **keys))
    assert plain["response"] == "Here is the sum:"


def test_incoherence_and_reply_change_ignore_the_thinking():
    model, _ = thinker("model_opens", "no " * 30)
    np.save("vector.npy", np.linspace(-0.1, 0.1, len(byte_tokenizer(special=THINK_TAGS))))
    keys = {"steering": {"vector": "vector.npy", "layer": 0}, "controls": ["clean"], "judges": ["coherence"]}
    results = evaluate(model, chat_task(analyses=[{"analysis": "reply_change"}], **keys))
    assert {row["metric"]: row["value"] for row in results["conditions"] if row["arm"] == "steered"} == {
        "coherent": 1,
        "reply_change": 0,
    }


def test_a_judge_may_be_named_model():
    write("judge.yaml", {"judge": "model", "type": "pattern", "metrics": {"seven": {"patterns": "7"}}})
    scores = only_sample(scripted_model(ANSWER), chat_task(judges=["model", "length"]))["scores"]
    assert (scores["seven"], scores["words"]) == (1, 3)


def test_rescoring_reads_the_saved_answer(cli):
    evaluate(thinker("gpt_oss")[0], chat_task(), output_path="results")
    assert cli("judge", "results", "--judge", "length", "--output_path", "again")[0] == 0
    (samples,) = Path("again").rglob("samples_*")
    assert json.loads(samples.read_text())["scores"]["characters"] == len(ANSWER)


def test_a_block_that_opens_with_thinking_off_is_closed_at_once():
    model = scripted_model("0123456<think>?????" + ANSWER, **HAS_A_SWITCH)
    sample = only_sample(model, chat_task(thinking=False, judges=["length"]))
    assert sample["prompt"].endswith("<think>\n\n</think>\n\n")
    assert (sample["response"], sample["thinking_cut"]) == (f"6<think>?\n</think>\n\n{ANSWER}", True)


def contexts_of(word, task, **options):
    """What stood before `word` in each row that a model whose template opens <think> was given."""
    model, tokenizer = random_model(**OPENS_THINKING)
    rows = []
    model.transformer.wte.register_forward_pre_hook(lambda _, inputs: rows.extend(inputs[0].tolist()))
    evaluate(model, task, tokenizer=tokenizer, **options)
    return [text.partition(word)[0] for text in map(tokenizer.decode, rows) if word in text]


@pytest.mark.parametrize("thinking", [None, True, False])
def test_choices_and_a_recipes_replies_stand_where_the_answer_would(thinking):
    pairs = write("pairs.json", [{"ask": "How are you?", "glad": "Splendid!", "sad": "Awful."}])
    query = {"dataset_path": pairs, "text": "ask"}
    recipe = {"positive": query | {"reply": "glad"}, "negative": query | {"reply": "sad"}, "pooling": "mean"}
    choices = {"output_type": "multiple_choice", "doc_to_choice": ["Seven.", "Twelve."], "doc_to_target": 0}
    task = chat_task(steering={"vector": recipe, "layer": 1}, thinking=thinking, **choices)
    for word in "Seven", "Splendid":
        (context,) = contexts_of(word, task)
        assert context.endswith("[assistant]<think>\n\n</think>\n\n")


def test_example_replies_are_written_without_thinking():
    query = {"dataset_path": write("asks.json", [{"ask": "How are you?"}]), "text": "ask"}
    sides = {"positive": "Gladly", "negative": "Sadly"}
    recipe = {side: query | {"write": {"opening": word, "max_gen_toks": 3}} for side, word in sides.items()}
    contexts = contexts_of("Gladly", chat_task(steering={"vector": recipe, "layer": 1}))
    assert len(contexts) == 2
    assert all(context.endswith("</think>\n\n") for context in contexts)


def test_training_teaches_answers_under_the_prompts_that_shipped_tasks_use(cli, monkeypatch):
    from steering_harness.training.curriculum import Curriculum

    model, tokenizer = random_model(**OPENS_THINKING)
    prompts, batch = [], Curriculum.batch

    def recording(self, step):
        prompts.extend(tokenizer.decode(example.request.prompt) for example in batch(self, step))
        return batch(self, step)

    monkeypatch.setattr(Curriculum, "batch", recording)
    words = write("words.json", [{"w": word} for word in ("tea", "rain", "moon", "salt")])
    recipe = {
        "recipe": "small",
        "prompt_format": "chat",
        "steering": {"vector": {"positive": "On {{concept}}.", "negative": ["On it."]}, "layer": 0},
        "concepts": {"dataset_path": words, "text": "w"},
        "questions": ["Anything?"],
        "examples": {"positive": {"count": 4, "strength": [2], "replies": "Yes, {{concept}}."}},
        "replay": {"own": {"count": 2, "prompts": ["Say more."], "max_tokens": 3}},
        "lora": {"rank": 2, "alpha": 4},
        "epochs": 1,
        "batch_size": 2,
        "learning_rate": 0.01,
    }
    options = "--recipe", write("small.yaml", recipe), "--dtype", "float32", "--output_path", "adapter"
    assert cli("train", "--model", saved(model, tokenizer), *options)[0] == 0
    assert set(prompts) == {
        f"[user]{text}<|stop|>[assistant]<think>\n\n</think>\n\n" for text in ("Anything?", "Say more.")
    }


def test_a_local_judge_gives_its_label_after_a_closed_block(monkeypatch):
    from steering_harness.engine.engine import Engine

    model, tokenizer = random_model(**OPENS_THINKING)
    prompts, run = [], Engine.run

    def recording(self, requests, **options):
        prompts.extend(tokenizer.decode(request.prompt) for request in requests)
        return run(self, requests, **options)

    monkeypatch.setattr(Engine, "run", recording)
    rubric = {"judge": "right", "type": "llm", "rubric": "{{reply}}"}
    verdict = {"right": {"ask": "Right?", "labels": ["yes", "no"]}}
    write("right.yaml", rubric | {"verdict": verdict, "metrics": {"right": {"when": {"right": "yes"}}}})
    judge = saved(model, tokenizer, "judge")
    sample = only_sample(thinker("switch")[0], chat_task(judges=["right"]), judge_model=judge)
    assert sample["scores"]["right"] in (0, 1)
    assert prompts
    assert all(ANSWER in text and "Maybe" not in text and text.endswith("</think>\n\n") for text in prompts)


def test_lm_eval_gets_the_answer_and_scores_where_it_would_stand():
    with SteeredLM(thinker("template_opens", "x" * 4 + "7", "8")[0]) as model:
        prompt = model.apply_chat_template([{"role": "user", "content": QUESTION}])
        asked = Instance("generate_until", {}, (prompt, {"max_gen_toks": 2, "until": ["\n"]}), 0)
        assert model.generate_until([asked]) == ["8"]
        # The four tokens that close the block take the place of the x's.
        ((_, is_greedy),) = model.loglikelihood([Instance("loglikelihood", {}, (prompt, "7"), 0)])
        assert is_greedy


def test_asking_for_thinking_puts_a_plain_task_in_chat_format():
    task = write(
        "t.yaml",
        {
            "task": "t",
            "dataset_path": write("t.json", [{"q": QUESTION}]),
            "doc_to_text": "q",
            "judges": ["length"],
        },
    )
    options = {"set": {"thinking": True}, "gen_kwargs": {"max_gen_toks": 20}}
    assert only_sample(thinker("switch")[0], task, **options)["answer"] == ANSWER


def test_min_p_reaches_the_sampler():
    model, task = saved(*random_model()), chat_task(judges=["length"])
    settings = [{}, {"temperature": 1.0, "min_p": 1.0}, {"temperature": 1.0}]
    greedy, narrow, wide = (only_sample(model, task, gen_kwargs=each)["response"] for each in settings)
    assert greedy == narrow != wide
