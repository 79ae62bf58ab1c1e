"""A task that is given in Python means what the same YAML does."""

import copy
import functools
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

from steering_harness import InputError, evaluate
from steering_harness.base.schema import parse_options
from steering_harness.plugins.function import Function, GivenObject
from steering_harness.run.options import Options
from steering_harness.tasks.selection import select

ROWS = [
    {"q": "Say one", "a": 1, "topic": 1},
    {"q": "Say two", "a": 2, "topic": 1},
    {"q": "No", "a": 3, "topic": 2},
]
YAML = """
    include: parts/base.yaml
    task: t
    where: {topic: 1}
    doc_to_choice: [1, 2, 3]
    steering:
      vector: {positive: [joy, glad], negative: [grief, sad]}
      layer: [0, 1]
      strength: [0.5, 2.0]
    controls: [clean]
    limit: 2
"""
PLAIN = {"task": "t", "dataset_path": "rows.jsonl", "doc_to_text": "q", "doc_to_target": "a"}


@pytest.fixture
def task(write):
    write("parts/rows.jsonl", ROWS)
    write("rows.jsonl", ROWS[:2])
    keys = "dataset_path: rows.jsonl\noutput_type: multiple_choice\ndoc_to_text: q\ndoc_to_target: '{{a}}'"
    write("parts/base.yaml", keys)
    return {
        "include": Path("parts/base.yaml"),
        "task": "t",
        "where": {"topic": np.int64(1)},
        "doc_to_choice": (1, 2, 3),
        "steering": {
            "vector": {"positive": np.array(["joy", "glad"]), "negative": {"grief": 0, "sad": 0}.keys()},
            "layer": range(2),
            "strength": torch.tensor([0.5, 2]),
        },
        "controls": ["clean"],
        "limit": np.int32(2),
    }


def selected(tasks, **given):
    settings = parse_options(Options, {"tasks": tasks, **given})
    return select(settings.tasks, settings.catalog(), settings.overrides())


def test_a_dictionary_gives_the_results_of_its_yaml(task, write):
    from_file, given = (evaluate("scripted", each) for each in (write("t.yaml", YAML), task))
    for key in "configs", "conditions", "samples", "hashes":
        assert given[key] == from_file[key]
    assert (given["run"]["tasks"], given["run"].get("command")) == (["t"], None)


def test_a_dictionary_is_left_as_it_was(task):
    task["steering"] = {"vector": {"positive": ["joy"], "negative": ["sad"]}, "layer": [0, 1]}
    before = copy.deepcopy(task)
    spec = selected(task, layer=1, set={"steering.vector.positive": ["tea"]}).tasks["t"].spec
    assert (spec.steering.vector.positive, task) == (["tea"], before)


def test_names_files_and_dictionaries_mix(task, write):
    write("f.yaml", "include: parts/base.yaml\ntask: f\ndoc_to_choice: [1, 2]")
    group = {"group": "g", "task": ["t", "f", PLAIN | {"task": "inner"}]}
    task_set = selected([task, Path("f.yaml"), group, task, "awareness_ood"])
    assert [each.name for each in task_set.groups["g"].tasks] == ["t", "f", "inner"]
    assert task_set.tasks["inner"].spec.dataset_path == str(Path("rows.jsonl").absolute())
    assert task_set.tasks["t"].spec.dataset_path == str(Path("parts/rows.jsonl").absolute())
    assert len(task_set.tasks) > 3


def test_a_dictionary_can_change_a_task_of_lm_eval(write):
    spec = selected({"task": "few", "lm_eval_task": "arc_easy", "num_fewshot": 2}).tasks["few"].spec
    assert (spec.dataset_name, spec.num_fewshot) == ("ARC-Easy", 2)


def test_code_stands_where_yaml_has_a_function(task, write):
    def shout(doc, end):
        return doc["q"].upper() + end

    write("mine.py", "def first(docs):\n    return docs.select([0])")
    keys = {"doc_to_text": functools.partial(shout, end="!"), "process_docs": "!function mine.first"}
    results = evaluate("scripted", PLAIN | keys, gen_kwargs={"max_gen_toks": np.int64(1)})
    assert [row["prompt"] for row in results["samples"]["t"]] == ["SAY ONE!"]
    assert results["configs"]["t"]["doc_to_text"].startswith("!function shout (")


def test_options_wrap_code_and_tensors():
    class Rater:
        pass

    vector, rater = torch.zeros(8), Rater()
    given = {"vector": vector, "operator": [abs, "add"], "judge": [rater, "a,!function mine.f"]}
    settings = parse_options(Options, {"tasks": "t", "set": {"steering.vector.method": Rater}, **given})
    values = {each.key: each.value for each in settings.overrides()}
    assert values["steering.vector"]["tensor"].shape == [8]
    assert (values["steering.operator"][0].target, values["steering.operator"][1]) == (abs, "add")
    assert values["steering.vector.method"].target is Rater
    assert [type(each) for each in settings.judge] == [GivenObject, str, Function]


def test_a_command_repeats_a_run_with_a_function(task, write, cli):
    write("mine.py", "def shout(doc):\n    return doc['q'].upper()")
    file = write("t.yaml", YAML)
    first = evaluate("scripted", file, set="doc_to_text=!function mine.shout", layer=np.arange(1))
    assert first["samples"]["t"][0]["prompt"] == "SAY ONE"
    assert cli(*shlex.split(first["run"]["command"])[1:])[0] == 0
    assert "SAY ONE" in next(Path("results").rglob("samples_*")).read_text()
    assert evaluate("scripted", file, set={"doc_to_text": lambda doc: "x"})["run"].get("command") is None


def holding_itself():
    keys = dict(PLAIN)
    keys["metadata"] = keys
    return keys


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (PLAIN | {"limit": "few"}, "task t: limit: should be"),
        (PLAIN | {"doc_to_txet": "q"}, "task t: doc_to_txet: unknown key 'doc_to_txet'; did you mean"),
        (PLAIN | {"controls": [{"name": "c", "like": 3}]}, r"task t: controls\[0]\.like: should be"),
        (PLAIN | {"include": "none.yaml"}, "task t: include: none.yaml: no such file"),
        (PLAIN | {"doc_to_choice": {"a", "b"}}, "task t: doc_to_choice: a set has no order"),
        (holding_itself(), "task t: metadata: more than 40 levels"),
        ({"dataset_path": "rows.jsonl"}, "a dictionary needs a name, as text under the key 'task'"),
        ([PLAIN, PLAIN | {"limit": 1}], "task 't' is defined twice"),
        ([PLAIN, "t.yaml"], "task 't' is defined twice"),
        ([[PLAIN]], "tasks: give names, files or dictionaries, not a list"),
    ],
)
def test_a_fault_names_the_task_and_the_key(one_question, tasks, message):
    with pytest.raises(InputError, match=message):
        selected(tasks)
