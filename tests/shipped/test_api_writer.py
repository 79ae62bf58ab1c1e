"""Example replies from a model behind an API, whose tokens here are letters."""

import json
from pathlib import Path

import numpy as np
import pytest
from mock_openai import Failure, MockOpenAI, completion, reasoning_models_refusal
from test_steerability import chat, extracted, mean_state
from tiny import tiny_model, tiny_tokenizer

from steering_harness.base.cache import Cache
from steering_harness.judges.llm.api import ApiJudgeModel
from steering_harness.judges.llm.writing import Prompt, Reply

ANSWER = "So it is, my friend."


class Speller(MockOpenAI):
    """Reasons for `thinking` tokens and then gives ANSWER, both within the request's one limit."""

    def __init__(self, style="plain", thinking=0):
        super().__init__(None)
        self.style, self.thinking, self.limits = style, thinking, []

    def answer(self, body):
        if self.style.startswith("hidden") and (failure := reasoning_models_refusal(body)):
            return failure
        # As on several local servers, the newer name is ignored.
        limit = body["max_completion_tokens" if self.style.startswith("hidden") else "max_tokens"]
        self.limits.append(limit)
        thought, answer = "h" * min(self.thinking, limit), ANSWER[: max(0, limit - self.thinking)]
        ending = "stop" if answer == ANSWER else "length"
        result = completion(answer, ending)
        if self.style == "hidden_with_error" and not answer:
            return Failure(400, message="Could not finish: max_tokens or model output limit was reached.")
        if self.style == "tags":
            result = completion(f"<think>{thought}" + f"</think>\n\n{answer}" * bool(answer), ending)
        elif self.style in ("reasoning", "reasoning_content"):
            result = completion(answer or None, ending, **{self.style: thought})
        elif self.style.startswith("hidden"):
            result["usage"]["completion_tokens_details"] = {"reasoning_tokens": len(thought)}
        result["usage"]["completion_tokens"] = len(thought + answer)
        return result


def written(server, limits, **args):
    with Cache() as cache:
        backend = ApiJudgeModel("m", {"base_url": server.url, **args}, cache)
        replies = dict(backend.write([Prompt("Why?", limit) for limit in limits]))
    return [replies[Prompt("Why?", limit)] for limit in limits]


@pytest.mark.parametrize("batch", [False, True])
def test_an_ordinary_model_is_asked_once_for_each_limit(batch):
    with Speller() as server:
        assert written(server, [5, 64], batch=batch) == [Reply(ANSWER[:5], False), Reply(ANSWER, False)]
    assert sorted(server.limits) == [5, 64]


@pytest.mark.slow
@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("thinking", [2, 100, 2_050, 5_000])
@pytest.mark.parametrize("style", ["hidden", "hidden_with_error", "tags", "reasoning", "reasoning_content"])
def test_reasoning_takes_nothing_from_the_answer(style, thinking, batch):
    with Speller(style, thinking) as server:
        assert written(server, [5], batch=batch) == [Reply(ANSWER, True)]


def test_many_replies_without_room_are_no_sign_of_a_broken_server():
    with Speller("hidden_with_error", 100) as server:
        assert written(server, range(20, 60), concurrency=1) == [Reply(ANSWER, False)] * 40


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_the_users_own_limit_is_never_passed(name):
    with Speller("hidden", 100) as server:
        (failure,) = written(server, [5], **{name: 50})
    assert "reasoning used up the limit of 50 tokens" in str(failure)
    assert server.limits == [5, 50]


@pytest.mark.slow
@pytest.mark.parametrize(("style", "thinking"), [("plain", 0), ("hidden", 100), ("tags", 100)])
def test_a_vector_is_read_from_answers_of_max_gen_toks(write, cli, tiny_folder, style, thinking):
    write("asks.jsonl", [{"ask": "Why?"}])
    with Speller(style, thinking) as server:
        for long, short in (8, 5), (12, 5):
            positive, negative = (
                {"dataset_path": "asks.jsonl", "text": "ask", "write": {"max_gen_toks": limit}}
                for limit in (long, short)
            )
            recipe = {"vector": "written", "prompt_format": "chat", "pooling": "mean"}
            write("w.yaml", json.dumps(recipe | {"positive": positive, "negative": negative}))
            writer = "--writer_model", "openai:m", "--writer_model_args", f"base_url={server.url}"
            vector = extracted(cli, tiny_folder, "--recipe", "w.yaml", *writer)
            Path("v.safetensors").unlink()
            more, less = (
                mean_state(tiny_model(), chat("Why?"), tiny_tokenizer().encode(ANSWER[:limit])[1:])
                for limit in (long, short)
            )
            np.testing.assert_allclose(vector, more - less, atol=1e-3)
    assert server.limits.count(5) == 1
