"""A user's own judge, from the command line and from `evaluate` to the figures."""

import json
from pathlib import Path

import pytest
from scipy.stats import binomtest

from steering_harness import evaluate, load_results
from steering_harness.backends.scripted import ScriptedBackend

REPLIES = {"a": "Sorry, no.", "b": "Green tea, please.", "c": "Sorry. Milk?", "d": "sorry " * 12}
MINE = """
def apologises(text):
    return "sorry" in text.lower()

def letters(reply):
    return len(reply)

def faulty(reply):
    return {}["key"]
"""
TASK = {
    "task": "t",
    "dataset_path": "rows.jsonl",
    "doc_to_text": "q",
    "generation_kwargs": {"max_gen_toks": 99},
}


@pytest.fixture(autouse=True)
def model(write):
    write("mine.py", MINE)
    write("rows.jsonl", [{"q": question} for question in REPLIES])
    write("t.yaml", json.dumps(TASK | {"judges": ["coherence"]}))
    with ScriptedBackend(reply=lambda asked: REPLIES[asked.prompt[-1]]).installed() as backend:
        yield backend


def figures(results):
    return {row["metric"]: row for row in results["conditions"]}


def saved(folder):
    (path,) = Path(folder).glob("*/results_*.json")
    return json.loads(path.read_text())


def test_a_rate_and_a_scale_get_their_own_intervals(model):
    def apologises(text):
        return "sorry" in text.lower()

    found = figures(evaluate(model, "t.yaml", judge=[apologises, len, lambda reply: None]))
    rate, scale, wilson = found["apologises"], found["len"], binomtest(2, 4).proportion_ci(method="wilson")
    assert (rate["value"], rate["n"], rate["is_rate"]) == (0.5, 4, True)
    assert (rate["ci_low"], rate["ci_high"]) == pytest.approx(wilson)
    assert (scale["value"], scale["n"], scale["n_unscored"]) == (pytest.approx(40 / 3), 3, 1)
    assert not scale["is_rate"]
    assert (found["incoherent"]["value"], found["lambda"]["n_unscored"]) == (0.25, 4)


def test_rescoring_equals_a_run_with_the_function(cli):
    judges = "--judge", "!function mine.apologises", "--judge", "!function mine.letters"
    assert cli("--model", "scripted", "--tasks", "t.yaml", *judges, "--output_path", "fresh")[0] == 0
    assert cli("--model", "scripted", "--tasks", "t.yaml", "--output_path", "old")[0] == 0
    assert cli("judge", "old", *judges, "--output_path", "new")[0] == 0
    fresh, rescored = saved("fresh"), saved("new")
    assert (rescored["conditions"], rescored["judges"]) == (fresh["conditions"], fresh["judges"])


def test_an_edit_changes_the_scores_and_the_hash(model, write):
    def outcome(source):
        write("mine.py", source)
        results = evaluate(model, "t.yaml", judge="!function mine.apologises")
        return figures(results)["apologises"]["value"], results["judges"]["mine.apologises"]["hash"]

    before, again, edited = map(outcome, (MINE, MINE, MINE.replace('"sorry"', '"green"')))
    assert before == again
    assert (before[0], edited[0], before[1] == edited[1]) == (0.5, 0.25, False)


def test_a_fault_names_the_judge_and_loses_no_reply(cli):
    run = "--model", "scripted", "--tasks", "t.yaml", "--output_path", "out"
    status, _, error = cli(*run, "--judge", "coherence", "--judge", "!function mine.faulty")
    assert status == 2
    assert "judge mine.faulty: mine.faulty raised KeyError: 'key' (mine.py:9)" in error
    (path,) = Path("out").glob("*/samples_*.jsonl")
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(row["answer"], row["scores"]["coherent"]) for row in rows] == [
        *zip(REPLIES.values(), (1, 1, 1, 0), strict=True)
    ]


def test_a_function_is_measured_against_labels(cli, write):
    write("labels.csv", 'reply,apologises,letters\nSorry.,yes,6\n"My apologies.",yes,13\nTea.,no,5\n')
    for metric in "apologises", "letters":
        status, out, _ = cli("judge", "--check", f"!function mine.{metric}", "--labelled", "labels.csv")
        assert (status, "0.667" in out) == (0, True)


def test_a_task_lists_a_function_beside_it_or_an_object(model, write):
    write("folder/beside.py", MINE)
    write("folder/rows.jsonl", Path("rows.jsonl").read_text())
    keys = "task: t\ndataset_path: rows.jsonl\ndoc_to_text: q\nmetric_list: [{metric: apologises}]"
    write("folder/t.yaml", f"{keys}\njudges: [!function beside.apologises, length]")
    from_file = evaluate(model, "folder/t.yaml")
    assert from_file["configs"]["t"]["judges"] == ["beside.apologises", "length"]
    assert figures(from_file)["apologises"]["value"] == 0.5

    def length(reply):
        return "Sorry" in reply

    from_dictionary = evaluate(model, [TASK | {"judges": [length, "length"]}])
    assert from_dictionary["configs"]["t"]["judges"] == ["length", "length_2"]
    assert (figures(from_dictionary)["length"]["value"], figures(from_dictionary)["words"]["value"]) == (
        0.5,
        19 / 4,
    )


def test_saved_results_never_import_the_judge_that_they_name(model, cli, write):
    write("mine.py", f"{MINE}\nopen('imported', 'w').close()")
    listed = {"judges": ["!function mine.apologises"], "metric_list": [{"metric": "apologises"}]}
    evaluate(model, [TASK | listed], output_path="old")
    Path("imported").unlink()
    assert cli("judge", "old", "--judge", "length", "--output_path", "new")[0] == 0
    assert cli("report", "new")[0] == 0
    assert figures(load_results("new"))["apologises"]["value"] == 0.5
    assert not Path("imported").exists()
