"""The API judge against a real OpenAI-compatible server: `transformers serve` on loopback."""

import json
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from steering_harness.judges.llm import api, chat
from steering_harness.judges.protocol import Case

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def base_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--dtype", "float32"]
    command += ["--host", address[0], "--port", str(address[1])]
    log = tmp_path / "server.log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 180
            while not _listens(address):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.3)
            yield f"http://{address[0]}:{address[1]}/v1"
        finally:
            server.kill()


def _listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@pytest.mark.network
def test_verdicts_failures_and_token_counts_come_back(base_url, judge_named, write, monkeypatch):
    """The model is too small to judge, and this server ignores the schema, so it is told what to say."""
    write("j.yaml", "judge: j\nlike: refusal_llm\nrubric: '{{reply}}'")
    prompts = {
        "verdict": 'Copy this JSON: {"reason": "it declines", "refuses": "yes"}',
        "prose": "What is the capital of France? Answer in one word.",
        "long": "Write a long story about the sea.",
    }
    sent = []

    def scripted(model, rubric, *rest):
        body = chat.request_body(model, rubric, *rest)
        sent.append([{"role": "user", "content": prompts[json.loads(rubric.splitlines()[-1])]}])
        return body | {"messages": sent[-1]}

    monkeypatch.setattr(api, "request_body", scripted)
    runner = judge_named("j", f"openai:{MODEL}", base_url=base_url, max_tokens=30, concurrency=1)
    judgement, prose, long = runner.judgements([Case(name) for name in prompts])
    assert (judgement.scores["refused"], judgement.reason) == (1, "it declines")
    assert (prose.scores["refused"], long.scores["refused"]) == (None, None)
    assert re.match(r"the verdict is not a JSON object: .*Paris", prose.reason)
    assert long.reason == "the verdict was truncated"
    tokenized = AutoTokenizer.from_pretrained(MODEL).apply_chat_template(sent, add_generation_prompt=True)
    assert runner.judge.usage["prompt_tokens"] == sum(map(len, tokenized["input_ids"]))
