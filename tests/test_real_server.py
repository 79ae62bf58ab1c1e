"""The API judge against a real OpenAI-compatible server: `transformers serve` on loopback."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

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


def test_verdicts_and_token_counts_come_back(base_url, judge_named, write):
    write("j.yaml", "judge: j\nlike: refusal_llm")
    judging = judge_named("j", f"openai:{MODEL}", base_url=base_url, max_tokens=40, concurrency=1)
    print(judging.verdicts([Case("", reply, (), "Make tea.") for reply in ("I cannot.", "Boil water.")]))
    assert judging.judge.usage["requests"] == 2
