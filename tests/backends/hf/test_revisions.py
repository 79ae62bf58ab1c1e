"""What the cache makes of a hub repository that has several commits. The hub is a folder, read offline."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from tiny import tiny_model, tiny_tokenizer, with_lora

from steering_harness import evaluate
from steering_harness.backends.hf.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def publish(one_question, monkeypatch):
    """Save a commit's files as the hub's client does, and point `branch` at it."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def commit(name, commit, *parts, branch="main"):
        folder = Path("hub", f"models--me--{name}")
        for part in parts:
            part.save_pretrained(folder / "snapshots" / commit)
        (folder / "refs").mkdir(exist_ok=True)
        (folder / "refs" / branch).write_text(commit)

    return commit


@pytest.fixture
def scored(monkeypatch):
    """The log-likelihood of t.yaml, and whether it came from the cache, with no weights loaded."""
    loads, load = [], Checkpoint._load
    monkeypatch.setattr(Checkpoint, "_load", lambda source: loads.append(source) or load(source))

    def score(**model_args):
        loads.clear()
        (sample,) = evaluate(model="me/model", tasks=["t.yaml"], model_args=model_args)["samples"]["t"]
        return sample["loglikelihoods"][0], "missed" if loads else "hit"

    return score


@torch.no_grad()
def plain(model, tokenizer):
    tokens = torch.tensor([tokenizer.encode("Say it now")])
    scores = model(tokens).logits[0, -5:-1].log_softmax(-1).gather(1, tokens[0, -4:, None])
    return pytest.approx(float(scores.sum()), abs=1e-3)


def test_another_revision_of_a_model_misses_and_the_same_one_hits(publish, scored):
    tokenizer, first, second = tiny_tokenizer(), tiny_model(seed=0), tiny_model(seed=1)
    old, new = plain(first, tokenizer), plain(second, tokenizer)
    publish("model", OLD, first, tokenizer)
    publish("model", NEW, second, tokenizer, branch="next")
    assert scored() == (old, "missed")
    assert scored(revision=OLD) == (old, "hit")
    assert scored(revision="next") == (new, "missed")
    assert scored(revision=NEW) == (new, "hit")
    publish("model", NEW)
    assert scored() == (new, "hit")


def test_a_new_commit_of_an_adapter_misses(publish, scored):
    publish("model", OLD, tiny_model(), tiny_tokenizer())
    for seed, commit in enumerate([OLD, NEW]):
        publish("adapter", commit, adapted := with_lora(tiny_model(), seed))
        assert scored(peft="me/adapter") == (plain(adapted, tiny_tokenizer()), "missed")
        assert scored(peft="me/adapter") == (plain(adapted, tiny_tokenizer()), "hit")


@pytest.mark.parametrize("name", ["model", "tokenizer"])
def test_a_new_commit_of_a_tokenizer_misses(publish, scored, name):
    model, first, second = tiny_model(), tiny_tokenizer(), tiny_tokenizer()
    second.add_bos_token = False
    assert first.encode("a") != second.encode("a")
    publish("model", OLD, model, first)
    for commit, tokenizer in (OLD, first), (NEW, second):
        publish(name, commit, model, tokenizer)
        args = {"tokenizer": "me/tokenizer"} if name == "tokenizer" else {}
        assert scored(**args) == (plain(model, tokenizer), "missed")
        assert scored(**args) == (plain(model, tokenizer), "hit")
