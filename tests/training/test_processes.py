"""Two processes under torchrun, against one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sweep import assert_same_samples, saved, write_sweep
from test_training import CONCEPTS, RECIPE, weights
from tiny import steering, tiny_model

from steering_harness import train
from steering_harness.engine.batching import split_among
from steering_harness.engine.requests import Generate, Score
from steering_harness.training import pipeline
from steering_harness.training.learner import Learner

pytestmark = pytest.mark.slow

# One launch does it all, since starting the processes takes longer than the work.
SCRIPT = """
    import json, os, sys
    from steering_harness import InputError, evaluate, train
    from steering_harness.cli.main import main

    rank, (model, *arguments) = os.environ["RANK"], sys.argv[1:]
    # As on two machines, a relative path is another folder in each process.
    home = os.getcwd()
    os.chdir(f"machine{rank}")
    arguments[-1] = f"{home}/mine"
    statuses = [main([*arguments, "-o", "whole", "--cache_dir", "empty"])]
    statuses += [main([*arguments, "-o", "resumed", "--cache_dir", f"{home}/begun"])]
    os.rename("empty", f"was{rank}") if rank == "0" else None
    statuses += [main([*arguments, "-o", "fetched", "--cache_dir", "empty"])]
    statuses += [main(["--model", "differs", *arguments[2:], "--no_cache"])]
    folders = [
        train(model, recipe=f"{home}/mine.yaml", output_path=f"{home}/{name}", dtype="float32")
        for name in ("by_two", "half_done")
    ]
    results = evaluate(model, "say", include_path=f"{home}/mine", limit=1)
    with open("seen.json", "w") as file:
        json.dump([statuses, [each is None for each in (*folders, results)]], file)
"""


def test_two_processes_equal_one_and_either_resumes_the_other(cli, write, tiny_folder, monkeypatch):
    run = write_sweep(write, tiny_folder)
    assert cli(*run, "-o", "one", "--no_cache")[0] == 0
    assert cli(*run, "-o", "part", "--limit", 3, "--cache_dir", "begun")[0] == 0
    write("mine.yaml", RECIPE.replace("dropout: 0.1", "dropout: 0"))
    write("concepts.jsonl", [{"word": word} for word in CONCEPTS])
    by_one = train(tiny_folder, recipe="mine.yaml", output_path="by_one", dtype="float32")
    with monkeypatch.context() as patch:
        learn = Learner.learn
        patch.setattr(pipeline, "CHECKPOINT_SECONDS", 0)
        patch.setattr(Learner, "learn", lambda *own: learn(*own) if own[1].progress < 0.5 else interrupt())
        assert (
            cli(
                "train",
                "--model",
                tiny_folder,
                "--recipe",
                "mine.yaml",
                "-o",
                "half_done",
                "--dtype",
                "float32",
            )[0]
            == 130
        )
    for rank in 0, 1:
        shutil.copytree(tiny_folder, f"machine{rank}/differs")
        tiny_model(seed=rank).save_pretrained(f"machine{rank}/differs")

    launch = sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", "2"
    here = "--standalone", "--local_addr", "127.0.0.1"
    script = write("script.py", SCRIPT)
    done = subprocess.run(
        [*launch, *here, script, tiny_folder, *run], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr

    first, second = (json.loads(Path(f"machine{rank}/seen.json").read_bytes()) for rank in (0, 1))
    assert (first, second) == ([[0, 0, 0, 2], [False] * 3], [[0] * 4, [True] * 3])
    assert "different copies of 'differs'" in done.stderr
    assert not list(Path("machine1").rglob("results_*"))
    total, expected = saved("one")
    (whole, resumed, fetched) = runs = [saved(f"machine0/{name}") for name in ("whole", "resumed", "fetched")]
    for _, samples in runs:
        assert_same_samples(samples, expected)
    assert (whole[0], resumed[0]) == (total, total - saved("part")[0])
    assert 0.3 * total < fetched[0] < 0.7 * total, "the second machine's half is taken from its cache"
    assert cli(*run, "-o", "again", "--cache_dir", "machine0/was0")[0] == 0
    assert saved("again") == (0, whole[1])

    assert "Resuming at step 3 of 6" in done.stderr
    for name in "by_two", "half_done":
        torch.testing.assert_close(weights(name), weights(by_one), rtol=0, atol=2e-4)


def interrupt():
    raise KeyboardInterrupt


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(1, 12), st.integers(1, 5))
def test_shares_are_even_and_part_few_prompts(prompts, strengths, count):
    steerings = [steering(strength=1 + number) for number in range(strengths)]
    requests = [
        request
        for each in steerings
        for n in range(prompts)
        for request in (Score((n, 1), (2,), intervention=each), Generate((n, 1), 9, intervention=each))
    ]
    shares = split_among(requests, count)
    assert sorted(id(request) for share in shares for request in share) == sorted(map(id, requests))
    for kind in Score, Generate:
        own = [[request.prompt for request in share if isinstance(request, kind)] for share in shares]
        assert max(map(len, own)) <= 1.2 * prompts * strengths / count + 1
        parted = sum(len(set(each)) for each in own) - prompts
        assert parted == 0 if prompts > 10 * count else parted < count
