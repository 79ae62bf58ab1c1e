"""Live search, on a script whose successes are known."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from steering_harness import InputError, evaluate, search, train_predictor
from steering_harness.backends.scripted import ScriptedBackend
from steering_harness.files.catalog import SHIPPED
from steering_harness.predictor.sources import read_tables

STRENGTHS = [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4]
SUCCEEDS_AT = {"Go 0": 0.25, "Go 1": 1.5, "Go 2": 4, "Go 3": 2.5, "Go 4": 0}
"""By prompt. The grid lacks the last two."""
UNDER, SUCCESS, OVER = "The farmer sold a boat.", "The farmer fed the cats.", "the " * 15
SEARCH = "search", "--model", "scripted", "--tasks", "toy.yaml"


def reply(asked):
    best = next((strength for prompt, strength in SUCCEEDS_AT.items() if prompt in asked.prompt), 1)
    if asked.strength < best:
        return "The sailor sold a boat." if "Go 0" in asked.prompt else UNDER
    return SUCCESS if asked.strength == best else OVER


@pytest.fixture(autouse=True)
def _toy(write):
    write("concepts.jsonl", [{"concept": "cats", "directive": "Speak of cats", "pattern": "cats"}])
    write("prompts.jsonl", [{"text": text} for text in SUCCEEDS_AT])
    task = {
        "task": "toy",
        "include": str(SHIPPED / "tasks/steerability/_grid.yaml"),
        "dataset_path": "concepts.jsonl",
        "cross": {"dataset_path": "prompts.jsonl", "fields": {"prompt": "text"}},
        "generation_kwargs": {"max_gen_toks": 64, "until": []},
        "steering": {
            "vector": {"positive": ["{{directive}}"], "negative": ["plain"]},
            "layer": 1,
            "strength": STRENGTHS,
        },
        "judges": ["concept_outcome_patterns"],
    }
    write("toy.yaml", json.dumps(task))
    with ScriptedBackend(reply=reply).installed():
        yield


def tried(found):
    return {row["prompt"]: [each["strength"] for each in row["tries"]] for row in found}


def test_with_no_predictor_it_bisects_and_then_tries_outwards():
    found = search("scripted", tasks="toy.yaml", output_path="out")
    assert tried(found) == {
        "Go 0": [1.5, 0.75, 0.5, 0.25],
        "Go 1": [1.5],
        "Go 2": [1.5, 3, 4],
        "Go 3": [1.5, 3, 2, 4, 1, 0.75, 0.5, 0.25],
        "Go 4": [],
    }
    assert {row["prompt"]: (row["status"], row["strength"], row["reply"]) for row in found} == {
        **{prompt: ("found", SUCCEEDS_AT[prompt], SUCCESS) for prompt in ("Go 0", "Go 1", "Go 2")},
        "Go 3": ("not_found", None, None),
        "Go 4": ("already_present", None, None),
    }
    (row,) = [row for row in found if row["prompt"] == "Go 2"]
    assert [each["outcome"] for each in row["tries"]] == ["under", "under", "success"]
    assert json.loads(next(Path("out").iterdir()).read_text()) == {"format_version": 1, "searches": found}
    assert tried(search("scripted", tasks="toy.yaml", top_k=2))["Go 0"] == [1.5, 0.75]


@pytest.mark.slow
def test_the_command_takes_a_concept_or_a_vector_and_prompts_of_ones_own(cli, write):
    write("mine.csv", "Prompt;Note\nGo 1;a\n\n{{7}} [bold];b\n")
    status, output, error = cli(*SEARCH, "--concept", "CATS", "--prompts", "mine.csv")
    assert status == 0, error
    assert "Go 1 [cats]: strength 1.5, after 1 try" in output
    assert "{{7}} [bold] [cats]: strength 1, after 3 tries" in output

    save_file({"direction.2": np.ones(16, dtype=np.float32)}, "deep.safetensors")
    assert cli(*SEARCH, "--vector", "deep.safetensors", "--prompt", "Hi", "--pattern", "x")[0] == 0
    np.save("v.npy", np.ones(16, dtype=np.float32))
    with_vector = *SEARCH, "--vector", "v.npy", "--prompt", "Hi"
    assert "for 0 of 1 prompts" in cli(*with_vector, "--judge", "lists")[1]
    assert "for 1 of 1 prompts" in cli(*with_vector, "--pattern", "fed")[1]
    for arguments, cause in [
        (with_vector, "to tell success by"),
        ((*with_vector, "--judge", "length"), "say with --metric"),
        ((*with_vector, "--pattern", "x", "--threshold", 0.5), "needs --predictor"),
        (("search", "--model", "scripted", "--concept", "cats"), "give --prompt"),
    ]:
        status, _, error = cli(*arguments)
        assert (status, cause in error) == (2, True), error


@pytest.mark.slow
def test_a_second_judges_labels_leave_out_what_it_sees_unsteered(cli, write):
    evaluate("scripted", "toy.yaml", output_path="grid")
    write("second.yaml", "judge: second\ntype: outcome\npattern: sailor")
    assert cli("judge", "grid", "--judge", "second.yaml", "-o", "grid")[0] == 0
    assert len(read_tables([Path("grid")], None, None, None)) == 4 * len(STRENGTHS)
    assert len(read_tables([Path("grid")], "second", None, None)) == 3 * len(STRENGTHS)


def test_a_function_tells_success_if_it_scores_0_or_1():
    def feeds(reply):
        return bool(re.search("fed", reply))

    def length(reply):
        return len(reply)

    options = {"tasks": "toy.yaml", "concept": "cats", "prompt": "Go 2"}
    assert tried(search("scripted", judge=feeds, **options)) == {"Go 2": [1.5, 3, 4]}
    with pytest.raises(InputError, match="length gives other values"):
        search("scripted", judge=length, **options)


@pytest.mark.slow
def test_a_predictor_is_for_one_edit_of_a_users_operator(write):
    code = "def own(states, vectors, strengths):\n    return states + 2 * strengths * vectors\n"
    options = {"tasks": "toy.yaml", "operator": "!function mine.own"}
    write("mine.py", code)
    evaluate("scripted", output_path="grid", **options)
    train_predictor("grid", "p", trials=1)
    found = search("scripted", predictor="p", top_k=8, threshold=0, **options)
    assert {row["strength"] for row in found} == {0.25, 1.5, 4, None}

    write("mine.py", code.replace("2", "3"))
    with pytest.raises(InputError, match=r"is for operator 'mine\.own \(\w+\)', but this search has"):
        search("scripted", predictor="p", **options)
    evaluate("scripted", output_path="grid", **options)
    with pytest.raises(InputError, match="cannot be mixed"):
        train_predictor("grid", "q", trials=1)
