"""No key, token or password is written, and no page that is passed on names a folder of this machine."""

import random
import string

import pytest

from steering_harness import redaction
from steering_harness.files.publishing import public_record, without_secrets
from steering_harness.redaction import keep_secret, redacted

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


@pytest.mark.parametrize("key", ["sk-no-key-required", "EMPTY", "x"])
def test_a_stand_in_key_takes_no_words_along(key):
    keep_secret(key)
    message = "max_tokens is required... The text is empty: /data/run#3/a.csv, and/or?"
    assert redacted(f"{message} ({key})") == f"{message} ([withheld])"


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
