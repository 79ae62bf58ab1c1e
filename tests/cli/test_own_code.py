"""A user's operator, method and judge on the command line."""

import shlex
from importlib.metadata import EntryPoint

import pytest

from steering_harness import load_results

CODE = """
    def push(states, vectors, strengths): return states + 2 * strengths * vectors
    def gap(positive, negative): return positive.mean(0) - negative.mean(0)
    def long(response): return len(response) > 5
"""
TASK = """\
    task: t
    dataset_path: {data}
    doc_to_text: q
    judges: [{judge}]
    steering:
      layer: 1
      operator: {operator}
      vector: {{method: {method}, positive: [joy], negative: [grief]}}
"""


@pytest.fixture
def task(write):
    write("mine.py", CODE)
    write("rows.jsonl", [{"q": "Hi"}])
    usual = {"data": "rows.jsonl", "judge": "length", "operator": "add", "method": "mean_diff"}
    return lambda **keys: write("t.yaml", TASK.format(**usual | keys))


def test_the_recorded_command_repeats_a_run_with_functions(cli, task):
    own = "--operator", "!function mine.push,add", "--judge", "!function mine.long"
    method = "--set", "steering.vector.method=!function mine.gap"
    assert cli("--model", "scripted", "--tasks", task(), *own, *method, "-o", "first")[0] == 0
    first = load_results("first")
    assert {row["operator"] for row in first["conditions"]} == {"mine.push", "add"}
    assert "long" in {row["metric"] for row in first["conditions"]}
    assert "!function mine.gap" in str(first["configs"]["t"]["steering"]["vector"]["method"])

    assert cli(*shlex.split(first["run"]["command"])[1:], "-o", "second")[0] == 0
    second = load_results("second")
    for key in "configs", "conditions", "hashes":
        assert second[key] == first[key]


@pytest.mark.slow
@pytest.mark.parametrize("data", ["rows.jsonl", "not/read"])
@pytest.mark.parametrize(
    ("key", "name", "line"), [("judge", "long", 4), ("operator", "push", 7), ("method", "gap", 8)]
)
def test_validate_loads_each_function(cli, task, data, key, name, line):
    assert cli("validate", task(data=data, **{key: f"!function mine.{name}"}))[0] == 0
    status, _, error = cli("validate", task(data=data, **{key: "!function mine.gone"}))
    assert (status, f"t.yaml:{line}: " in error, "mine.gone" in error) == (2, True, True)


def test_ls_lists_plug_ins_and_imports_none_that_is_installed(cli, monkeypatch):
    theirs = EntryPoint("their_cap", "no_such_package:cap", "steering_harness")
    monkeypatch.setattr("steering_harness.cli.ls.installed", lambda: [theirs])
    status, out, _ = cli("ls", "plugins")
    names = {"rotate", "mean_diff", "classifier", "head_ablation", "scripted", "their_cap"}
    assert (status, names - set(out.replace(",", " ").split())) == (0, set())
    assert "awareness_ood" not in out
