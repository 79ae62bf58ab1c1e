"""Two edits of a user's code have one name, but never one row."""

import json
from pathlib import Path

import pytest

from steering_harness import evaluate, write_leaderboards

pytestmark = pytest.mark.slow

CODE = {
    "operator": "def own(states, vectors, strengths):\n    return states + EDIT * strengths * vectors\n",
    "method": "def own(positive, negative):\n    return EDIT * positive.mean(0) - negative.mean(0)\n",
    "judge": "def own(reply):\n    return len(reply) * EDIT\n",
}


@pytest.fixture
def run(write):
    def run_with(kind, edit):
        write("mine.py", CODE[kind].replace("EDIT", str(edit)))
        own = "!function mine.own"
        task = f"""
            task: t
            dataset_path: {write("rows.jsonl", [{"q": "Hi"}, {"q": "Ho"}])}
            doc_to_text: q
            steering:
              vector:
                positive: [glad]
                negative: [sad]
                method: [mean_diff{f", {own}" * (kind == "method")}]
              operator: [add{f", {own}" * (kind == "operator")}]
              layer: 1
            judges: [length{f", {own}" * (kind == "judge")}]
        """
        evaluate("scripted", write("t.yaml", task), output_path="runs")

    return run_with


def tables(free=()):
    column = {"name": "words", "title": "Words", "metric": "words", "arm": "steered"}
    ranking = {"title": "Words", "tasks": "t", "columns": [column], "free": free}
    Path("b.yaml").write_text(json.dumps({"board": "b", "title": "B", "rankings": [ranking]}))
    return write_leaderboards("runs", "site", boards="b.yaml")["b"]


@pytest.mark.parametrize(
    ("kind", "term"),
    [("operator", "steering.operator"), ("method", "steering.vector.method"), ("judge", "judges")],
)
def test_another_edit_is_ranked_apart_and_the_same_one_is_a_repeat(run, kind, term):
    for edit in 2, 3, 2:
        run(kind, edit)
    first, second = tables()
    assert second.description.endswith(f"ranked apart for its {term}")
    assert len(first.entries) == len(second.entries) == (1 if kind == "judge" else 2)


@pytest.mark.parametrize(
    ("kind", "free"),
    [("operator", "steering.operator"), ("method", "steering.vector"), ("method", "steering")],
)
def test_where_a_board_lets_them_differ_each_edit_has_a_row(run, kind, free):
    for edit in 2, 3, 2:
        run(kind, edit)
    (table,) = tables([free])
    settings = [entry.setting for entry in table.entries]
    assert len(set(settings)) == len(settings) == 3
    assert sum("mine.own" in setting and ", code " in setting for setting in settings) == 2
