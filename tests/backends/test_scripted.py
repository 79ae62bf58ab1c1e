"""The scripted back end, as the tests of everything above the engine use it."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scripted import QUESTION, chat_task, scoring_task

from steering_harness import InputError, evaluate
from steering_harness.backends.scripted import ScriptedBackend
from steering_harness.engine.engine import Engine
from steering_harness.engine.reply_reader import read_reply
from steering_harness.engine.requests import AS_LOADED, Capture, Generate, Phase, Thinking
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions

pytestmark = pytest.mark.usefixtures("write")

RECIPE = {"vector": {"positive": ["good", "fine"], "negative": ["bad", "poor"]}, "layer": 1}


def samples_of(backend, task, **options):
    return evaluate(backend, task, **options)["samples"]["t"]


def test_a_reply_is_a_function_of_the_prompt_and_the_steering():
    backend = ScriptedBackend(reply=lambda asked: "7" if asked.strength > 1 else f"Not {len(asked.prompt)}")
    samples = samples_of(backend, chat_task(steering=RECIPE | {"strength": [0, 1, 2]}))
    prompt = f"[user]{QUESTION}<|stop|>[assistant]"
    assert [sample["response"] for sample in samples] == [f"Not {len(prompt)}"] * 2 + ["7"]
    replies = [each for each in backend.asked if isinstance(each.request, Generate)]
    assert sorted((each.prompt, each.strength) for each in replies) == [(prompt, s) for s in (0, 1, 2)]


def test_a_likelihood_is_a_function_of_the_continuation_too():
    backend = ScriptedBackend(log_likelihood=lambda asked, text: -len(asked.prompt + text) / 100)
    results = evaluate(backend, scoring_task())["results"]["t"]
    assert results["perplexity,none"] == pytest.approx(math.exp((len(QUESTION) + 2) / 100))
    assert results["acc,none"] == 1


def test_scripted_states_are_steered_by_the_real_operator():
    backend = ScriptedBackend(states=lambda asked, layer: [len(asked.prompt), layer], width=2)
    ablated = Intervention({1: np.float32([5, 0])}, 0.5, Positions("last_prompt"), "ablate")
    (states,) = Engine(backend).run([Capture((40, 41), (0, 1, 4), "none", intervention=ablated)])
    assert states.tolist() == [[[2, 0], [2, 0]], [[2, 1], [1, 1]], [[2, 4], [1, 4]]]


def test_the_cache_answers_for_the_same_script_and_not_for_another():
    def asked_of(reply):
        backend = ScriptedBackend(reply=lambda _: reply)
        assert samples_of(backend, chat_task())[0]["response"] == reply
        return len(backend.asked)

    assert [asked_of("7"), asked_of("7"), asked_of("8")] == [1, 0, 1]


@pytest.mark.parametrize(
    ("script", "limit", "response", "answer", "thinking_edits"),
    [
        ("<think>abcd</think>7", 9, "<think>abcd</think>7", "7", 5),
        ("<think>abcd</think>7", 2, "<think>ab</think>7", "7", 3),
        ("<think>abcd", 9, "<think>abcd", None, 5),
        ("7", 9, "7", "7", 0),
    ],
)
def test_a_script_may_think_and_is_cut_as_a_model_is(script, limit, response, answer, thinking_edits):
    engine = Engine(ScriptedBackend(reply=script, special_tokens=["<think>", "</think>"]))
    steering = Intervention({1: np.ones(16, np.float32)}, positions=Positions("thinking"))
    request = Generate((40,), 2, thinking=Thinking(Phase.UNDECIDED, limit, limit + 6), intervention=steering)
    (observed,) = engine.observe([request], AS_LOADED, None)
    reply = read_reply(observed.answer, request, engine.info.codec)
    assert (reply.response, reply.answer, observed.achieved.edits) == (response, answer, thinking_edits)


def test_no_reply_stands_for_logits_that_are_not_finite():
    engine, request = Engine(ScriptedBackend(reply=lambda _: None)), Generate((40,), 5)
    assert read_reply(engine.run([request])[0], request, engine.info.codec).stop_reason == "not_finite"


def test_a_command_opens_the_script_that_is_installed(cli):
    run = "--model", "scripted", "--tasks", chat_task(), "--device", "cpu"
    with ScriptedBackend(reply="7").installed() as backend:
        assert (cli(*run)[0], len(backend.asked)) == (0, 1)
        assert samples_of("scripted", "t.yaml")[0]["response"] == "7"
    assert samples_of("scripted", "t.yaml")[0]["response"].endswith(".")
    assert len(backend.asked) == 1


def test_arguments_are_applied_or_refused():
    with pytest.raises(InputError, match="longer than the model's context of 5"):
        evaluate("scripted", scoring_task(), model_args="max_length=5")
    with pytest.raises(InputError, match="takes no peft"):
        evaluate("scripted", scoring_task(), adapter="mine")


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", ["awareness_mechanism", "popqa_resistance_choice", "form_length", "geometry"]
)
def test_shipped_tasks_run_on_the_defaults(task, mirror):
    results = evaluate("scripted", task, limit=2, dataset_root=mirror, judge_model="scripted")
    assert any(row["n"] for row in results["conditions"])


@pytest.mark.slow
def test_an_unsteered_run_does_without_torch():
    code = (
        "import sys, steering_harness as s; s.evaluate('scripted', 't.yaml'); print('torch' in sys.modules)"
    )
    scoring_task()
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
