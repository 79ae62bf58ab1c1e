"""No fault after the model has answered costs its replies, even with no cache."""

import json
import re
from pathlib import Path

import pytest
from scripted import chat_task, scripted_model

from steering_harness.base.errors import RunFailed

REPLY = "It is 7."


@pytest.fixture
def run(cli):
    model, task = scripted_model(REPLY), chat_task(judges=["length"])
    return lambda: cli("--model", model, "--tasks", task, "--no_cache")


def saved_rows(pattern="results/*/samples_*"):
    return [json.loads(line) for path in Path().glob(pattern) for line in path.read_text().splitlines()]


def rows_named_in(error):
    return saved_rows(re.search("The samples are saved in (.*)", error)[1])


def failing(error, seen):
    def fail(*_):
        # What a killed process would leave.
        seen.extend(saved_rows())
        raise error

    return fail


@pytest.mark.slow
@pytest.mark.parametrize(("error", "status"), [(RunFailed("a fault"), 1), (KeyboardInterrupt(), 130)])
@pytest.mark.parametrize(
    ("stage", "on_disk", "in_the_end"),
    [
        ("run.model_work.ModelWork._analyse", [], None),
        ("judges.judge_set.JudgeSet.scored", [None], None),
        ("run.pipeline.summarise", [3], 3),
        ("run.finishing.run_page", [3], 3),
    ],
)
def test_a_later_fault_leaves_the_samples(run, monkeypatch, stage, on_disk, in_the_end, error, status):
    monkeypatch.setattr(f"steering_harness.{stage}", failing(error, seen := []))
    ended, _, message = run()
    assert ended == status
    assert [row["scores"]["words"] for row in seen] == on_disk
    assert [(row["response"], row["scores"]["words"]) for row in rows_named_in(message)] == [
        (REPLY, in_the_end)
    ]


def test_a_fault_in_rescoring_leaves_the_new_verdicts(run, cli, monkeypatch):
    assert run()[0] == 0
    monkeypatch.setattr(
        "steering_harness.run.rescoring.resummarise", failing(RunFailed("a fault"), seen := [])
    )
    status, _, message = cli("judge", "results", "--judge", "upper_case", "-o", "results", "--no_cache")
    (row,) = rows_named_in(message)
    assert (status, "upper_case" in row["reasons"], row in seen) == (1, True, True)


def test_a_users_metric_that_fails_leaves_every_reply(cli, write):
    write("mine.py", "def scores(doc, results):\n    return 1 / 0")
    rows = write("rows.jsonl", [{"q": f"What is {n} + {7 - n}?", "a": "7"} for n in range(3)])
    keys = f"dataset_path: {rows}\nprompt_format: chat\ndoc_to_text: q\ndoc_to_target: a"
    metrics = "process_results: !function mine.scores\nmetric_list: [{metric: mine, aggregation: mean}]"
    task = write("t.yaml", f"task: t\n{keys}\n{metrics}\ngeneration_kwargs: {{max_gen_toks: 20}}")
    status, _, message = cli("--model", scripted_model(REPLY), "--tasks", task, "--no_cache")
    assert (status, "ZeroDivisionError" in message) == (2, True)
    assert [row["response"] for row in rows_named_in(message)] == [REPLY] * 3
