"""Each main limit is refused before the work is done, at the figure that docs/limits.md gives."""

from pathlib import Path

import pytest
from places import ROOT

from steering_harness.backends.hf.checkpoint import Checkpoint

PAGE = ROOT / "docs" / "limits.md"
TASK = """
    task: t
    dataset_path: rows.jsonl
    doc_to_text: q
    steering: {vector: {positive: a, negative: b}, layer: 1}
    generation_kwargs: {max_gen_toks: 1, do_sample: true, temperature: 1}
    judges: [length]
"""


def documented(subject):
    (row,) = [
        line for line in PAGE.read_text(encoding="utf-8").splitlines() if line.startswith(f"| {subject} |")
    ]
    return int(row.split("|")[2].split()[0].replace(",", ""))


def numbers(count):
    return ",".join(map(str, range(1, count + 1)))


@pytest.fixture
def refusal(cli, write, tiny_folder, monkeypatch):
    monkeypatch.setattr(Checkpoint, "_load", lambda _: pytest.fail("weights were loaded"))
    write("t.yaml", TASK)
    write("rows.jsonl", [{"q": "Hello"}])

    def run(*options, command=("--tasks", "t.yaml")):
        status, out, err = cli(*command, "--model", tiny_folder, *options)
        assert (status, out) == (2, "")
        return err.replace(",", "")

    return run


@pytest.mark.parametrize(
    ("subject", "file", "options"),
    [
        ("A YAML file", "t.yaml", []),
        ("A local data file", "rows.jsonl", []),
        ("A vector file", "v.safetensors", ["--vector", "v.safetensors"]),
    ],
)
def test_a_large_file_is_not_read(refusal, subject, file, options):
    limit = documented(subject)
    with Path(file).open("wb") as sparse:
        sparse.truncate(limit * 10**6 + 1)
    message = refusal(*options)
    Path(file).unlink()
    assert f"{file} is larger than the limit of {limit} MB" in message


@pytest.mark.parametrize(
    ("subject", "assignment"),
    [
        ("`repeats`", "repeats=N"),
        ("`max_gen_toks`", "generation_kwargs.max_gen_toks=N"),
        ("`directions` of a random control", "controls=[{name: random, like: random, directions: N}]"),
    ],
)
def test_a_count_in_a_task(refusal, subject, assignment):
    limit = documented(subject)
    assert f"equal to {limit} not {limit + 1}" in refusal("--set", assignment.replace("N", str(limit + 1)))


@pytest.mark.parametrize(
    ("subject", "key"),
    [("`epochs`", "epochs"), ("`count` of a kind of training example", "examples.clean.count")],
)
def test_a_count_in_a_training_recipe(refusal, subject, key):
    limit = documented(subject)
    message = refusal("--set", f"{key}={limit + 1}", command=("train", "--output_path", "adapter"))
    assert f"equal to {limit} not {limit + 1}" in message


def test_nesting(refusal):
    limit = documented("Levels of nesting in a YAML file or a dictionary")
    assert f" {limit} levels of nesting" in refusal(
        "--set", f"metadata={'[' * (limit + 1)}{']' * (limit + 1)}"
    )


def test_includes(refusal, write):
    limit = documented("Includes of a definition, direct or not")
    write("t.yaml", "task: t\ninclude: parts/0.yaml")
    for number in range(limit + 1):
        write(f"parts/{number}.yaml", f"include: {number + 1}.yaml" if number < limit else "doc_to_text: q")
    assert f"number more than {limit}\n" in refusal()


def test_a_cross(refusal, write):
    limit = documented("Combinations of a `cross`")
    write("rows.jsonl", [{"q": "Hello"}] * (limit // 1000 + 1))
    cross = "cross={dataset_path: rows.jsonl, limit: 1000, fields: {other: q}}"
    assert f"more than the limit of {limit}\n" in refusal("--set", cross)


def test_a_sweep(refusal):
    limit = documented("Conditions in one arm's sweep")
    message = refusal("--layer", "0,1,2,3", "--strength", numbers(limit // 4 + 1))
    assert f"{limit + 4} conditions more than the limit of {limit}\n" in message


def test_the_trials_of_an_arm(refusal):
    limit = documented("Trials in one arm: documents × conditions × repeats")
    message = refusal("--set", "repeats=10000", "--strength", numbers(limit // 10_000 + 1))
    assert f"trials in one arm are more than the limit of {limit}\n" in message
