"""No key, token or password is written, and no page that is passed on names a folder of this machine."""

import functools
import json
import random
import string
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from mock_openai import Failure, MockOpenAI
from scripted import QUESTION, WIDTH, chat_task, random_model, saved, scripted_model

from steering_harness import InputError, evaluate
from steering_harness.base import redaction
from steering_harness.base.redaction import keep_secret, redacted, without_keys
from steering_harness.files.publishing import keep_secrets_in, public_record, without_secrets

KEY = "sk-" + "".join(random.Random(0).choices(string.ascii_letters + string.digits, k=90))


@pytest.fixture(autouse=True)
def _no_known_secret(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", set())


def test_any_stretch_of_a_key_is_withheld():
    draw = random.Random(1)
    for alphabet in string.ascii_lowercase, string.hexdigits, string.ascii_letters + "0123456789-_+/":
        keep_secret(key := "".join(draw.choices(alphabet, k=60)))
        for _ in range(100):
            start = draw.randrange(len(key) - 12)
            echo = key[start : draw.randint(start + 12, len(key))]
            assert redacted(f"Bad key: {echo}. Try again") == "Bad key: [withheld]. Try again"


@pytest.mark.parametrize(
    "echo", [f"{KEY[:7]}{'*' * 40}{KEY[-4:]}", f"sk-...{KEY[-4:]}", f"{KEY[:7]}…", f"****{KEY[-5:]}"]
)
def test_a_masked_key_is_withheld(echo):
    keep_secret(KEY)
    assert redacted(f"Bad key: {echo}, sorry") == "Bad key: [withheld], sorry"


@pytest.mark.parametrize("key", ["sk-no-key-required", "EMPTY", "data", "a", "anything"])
def test_a_stand_in_key_takes_no_words_along(key):
    keep_secret(key)
    message = "max_tokens is required... The text is empty: /data/run#3/a.csv, and/or?"
    assert redacted(f"{message} ({key})") == f"{message} ([withheld])"


def test_a_key_that_is_a_word_stays_in_a_judges_reason():
    keep_secret("anything")
    assert without_keys(reason := "It does not detect anything") == reason


def test_only_the_credentials_among_data_settings_become_secret():
    files = {"monkeys": "data/set_2024_a.csv", "password": "data/set_2024_b.csv"}
    storage = {"key": "MADEUPKEY123", "region": "eu-central-1"}
    keep_secrets_in({"data_files": files, "key": "train", "storage_options": storage})
    harmless = "no split train in data/set_2024_a.csv or data/set_2024_b.csv, in eu-central-1"
    assert redacted(f"{harmless}: MADEUPKEY123") == f"{harmless}: [withheld]"


@pytest.mark.parametrize(
    ("address", "written"),
    [
        ("https://me:pw@host:8/a.csv", "https://host:8/a.csv"),
        ("https://TOKEN@host/a.csv", "https://host/a.csv"),
        ("https://me@lab.org:p@ss@host/a.csv", "https://host/a.csv"),
        ("s3://id:a/b+c@bucket/a.csv", "s3://bucket/a.csv"),
        ("zip://a.csv::https://me:pw@host/a.zip", "zip://a.csv::https://host/a.zip"),
        ("https://host/a?t=1&format=csv&sig=a%2B=", "https://host/a?t=[withheld]&format=csv&sig=[withheld]"),
        ("https://host/a.csv?SECRET==", "https://host/a.csv?[withheld]"),
        ("https://host/a.csv#key=SECRET", "https://host/a.csv#key=[withheld]"),
        ("hf://datasets/lab/set@main/a.csv", "hf://datasets/lab/set@main/a.csv"),
        ("http://host:80/lab/set@main/a.csv", "http://host:80/lab/set@main/a.csv"),
    ],
)
def test_an_address_loses_its_credentials(address, written):
    for given in address, written:
        assert redacted(f"cannot read '{given}': gone") == f"cannot read '{written}': gone"
        assert without_secrets({"dataset_kwargs": {"data_files": {"positive": [given]}}}) == {
            "dataset_kwargs": {"data_files": {"positive": [written]}}
        }


def test_text_that_looks_like_a_secret_or_a_path_stays():
    address = "https://me:pw@host/a?token=1"
    task = {
        "system_instruction": "/no_think",
        "doc_to_text": address,
        "where": {"token": ["/etc/passwd"]},
        "steering": {"vector": {"positive": [address, "/usr/bin/env"]}},
    }
    command = f"steer-eval --system_instruction /no_think --set 'doc_to_text=\"{address}\"' --strength=-1"
    record = {"configs": {"password": task}, "run": {"command": command}}
    assert public_record(record) == record


def test_a_released_command_is_published_without_secrets_or_folders():
    command = (
        "steer-eval --model '/home/a b/tiny' --tasks /home/a/t.yaml,gsm8k --dataset x/y=/home/a/y.csv "
        """--set 'dataset_kwargs={"data_files": "https://me:pw@host/a.csv", "password": "pw"}'\n"""
        r"steer-eval judge results --judge_model openai:/home/a/judge --include_path 'C:\Users\a\judges'"
    )
    assert public_record({"command": command})["command"] == (
        "steer-eval --model tiny --tasks t.yaml,gsm8k --dataset x/y=y.csv "
        """--set 'dataset_kwargs={"data_files": "https://host/a.csv"}'\n"""
        "steer-eval judge results --judge_model openai:judge --include_path judges"
    )


def written(*folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert paths
    return "".join(path.read_text(encoding="utf-8", errors="replace") for path in paths)


def build_site(cli, write, arm="clean"):
    columns = [{"name": "words", "title": "Words", "metric": "words", "arm": arm}]
    board = {"board": "b", "title": "B", "rankings": [{"title": "R", "tasks": "t", "columns": columns}]}
    assert cli("leaderboard", "results", "--boards", write("b.yaml", json.dumps(board)), "-o", "site")[0] == 0
    return json.loads(Path("site/b.json").read_bytes())["tables"]


@pytest.mark.slow
@pytest.mark.parametrize("echo", [KEY, KEY[:30], KEY[50:70]], ids=["whole", "start", "middle"])
def test_no_piece_of_a_key_that_a_server_repeats_is_written(cli, monkeypatch, echo):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    run = "--model", scripted_model("It is 7."), "--tasks", chat_task(judges=["rating"])
    with MockOpenAI(lambda *_: Failure(401, message=f"{'Refused. ' * 24}Bad key: {echo}")) as server:
        arguments = f"base_url={server.url},api_key_env=JUDGE_KEY"
        status, *terminal = cli(*run, "--judge_model", "openai:mock", "--judge_model_args", arguments)
    everything = written("results", "cache") + "".join(terminal)
    assert (status, "Bad key: [withheld]" in everything) == (1, True)
    assert [start for start in range(len(KEY) - 7) if KEY[start : start + 8] in everything] == []


@pytest.fixture
def address(write, monkeypatch, tmp_path):
    """Of a server for the test's folder, with a user and password."""
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr("datasets.config.DOWNLOADED_DATASETS_PATH", tmp_path / "downloads")
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://MADEUPUSER:MADEUPPASSWORD@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
def test_secrets_in_a_data_address_are_not_written(cli, write, address):
    reply = "See https://a:b@c.org/?token=1"
    model, task = scripted_model(reply), chat_task(judges=["length"], test_split="train")
    write("served.jsonl", [{"q": QUESTION, "a": "/etc/passwd"}])
    data = {"data_files": f"{address}/served.jsonl?token=MADEUPTOKEN", "token": "MADEUPHUBTOKEN"}
    changes = "--set", "dataset_path=json", "--set", f"dataset_kwargs={json.dumps(data)}"
    status, *terminal = cli("--model", model, "--tasks", task, *changes, "--model_args", "token=MADEUPTOO")
    assert status == 0, terminal
    build_site(cli, write)
    assert "MADEUP" not in written("results", "site") + "".join(terminal)
    for pattern in "samples_*", "report_*":
        text = next(Path("results").rglob(pattern)).read_text(encoding="utf-8")
        assert (reply in text, "/etc/passwd" in text) == (True, True)


def test_an_error_does_not_repeat_the_secrets_of_an_address(address):
    data = {"data_files": f"{address}/gone.jsonl"}
    with pytest.raises(InputError, match=r"gone\.jsonl") as caught:
        evaluate("model", chat_task(dataset_path="json", dataset_kwargs=data, test_split="train"))
    assert "MADEUP" not in str(caught.value)


def test_a_traceback_is_redacted():
    code = (
        "import steering_harness.cli.main as cli\n"
        "cli.main = lambda: open('https://me:' + 'madeup'.upper() + '@host/a')\n"
        "cli.program()"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "No such file or directory: 'https://host/a'" in error


@pytest.mark.slow
def test_pages_name_no_folder_and_files_of_one_name_stay_apart(cli, write, tmp_path):
    model = tmp_path / saved(*random_model())
    for seed in 0, 1:
        (folder := tmp_path / f"try {seed}").mkdir()
        np.save(folder / "vector.npy", np.random.default_rng(seed).standard_normal(WIDTH))
        steering = {"vector": {"file": str(folder / "vector.npy")}, "layer": 1}
        task = chat_task(judges=["length"], steering=steering, generation_kwargs={"max_gen_toks": 2})
        assert cli("--model", model, "--tasks", tmp_path / task, "--include_path", folder)[0] == 0
    tables = build_site(cli, write, "steered")
    assert [[row["model"] for row in table["rows"]] for table in tables] == [["model"], ["model"]]
    assert cli("report", "results", "-o", "paper")[0] == 0
    assert tmp_path.name not in written("site", "paper")
    assert str(model) in written("results")
