"""Which rows become documents: limits, filters, folds and splits."""

import json
import math
import re
import shutil
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import datasets
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steering_harness import InputError, evaluate
from steering_harness.base.schema import parse_options
from steering_harness.files.data_schema import Data
from steering_harness.files.documents import Datasets, choose_documents
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.run.options import Options
from steering_harness.run.preparing import RunPreparer
from steering_harness.tasks.selection import select

SORTED = [{"q": f"Review {number}:", "label": number // 100} for number in range(200)]
TASK = {"task": "t", "output_type": "loglikelihood", "doc_to_text": "q", "doc_to_target": " 7"}


def chosen(rows, seed=0, **keys):
    return [each.id for each in choose_documents(Data(dataset_path="x", **keys), rows, seed)]


def column(*cells):
    return [{"x": cell} for cell in cells]


def prepared(task, **given_options):
    options = parse_options(Options, {"tasks": task, **given_options})
    task_set = select(options.tasks, options.catalog(), options.overrides())
    judge_set, data = JudgeSet(task_set.catalog, options.services()), Datasets(options.dataset_root)
    return RunPreparer(task_set, judge_set, data, options.run_seed).prepare_all().tasks[0]


@pytest.fixture
def task(write):
    def written(rows=SORTED, file="rows.jsonl", **keys):
        return write("t.yaml", json.dumps(TASK | {"dataset_path": write(file, rows)} | keys))

    return written


def test_a_limit_takes_a_seeded_sample_of_sorted_data(task):
    def scored(seed):
        return [row["doc"] for row in evaluate("scripted", task(), limit=50, seed=seed)["samples"]["t"]]

    documents = scored(1)
    assert len(documents) == 50
    assert 15 < sum(document["label"] for document in documents) < 35
    assert scored(1) == documents != scored(2)


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 250), st.integers(0, 50), st.integers(0, 5))
def test_a_smaller_limit_is_part_of_a_larger_one(limit, more, seed):
    few, many = (chosen(SORTED, seed, limit=count) for count in (limit, limit + more))
    assert len(few) == min(limit, len(SORTED))
    assert set(few) <= set(many)


def test_without_shuffle_a_limit_takes_the_first_rows():
    assert chosen(SORTED, limit=3, shuffle=False) == [0, 1, 2]


def test_two_sides_of_equal_length_stay_paired_under_a_limit():
    good, bad = (chosen(SORTED, limit=10, where={"label": label}) for label in (0, 1))
    assert [index + 100 for index in good] == bad


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "options", "count"),
    [
        ({"limit": 1.0}, {}, 200),
        ({"limit": 5}, {"limit": "1.0"}, 200),
        ({}, {"limit": 1.0}, 200),
        ({}, {"set": "limit=1.0"}, 200),
        ({}, {"limit": "1"}, 1),
        ({}, {"limit": "10.0"}, 10),
        ({}, {"limit": "0.5"}, 100),
    ],
)
def test_one_is_a_count_and_one_point_zero_a_fraction(task, keys, options, count):
    assert len(prepared(task(**keys), **options).documents) == count


def test_a_limit_samples_recipes_calibration_texts_and_crossed_rows_too(task, write):
    query = {"dataset_path": write("texts.jsonl", SORTED), "limit": 20}
    steering = {"vector": {"positive": query | {"text": "q"}, "negative": "no"}, "layer": 0}
    steering |= {"scale": "residual", "calibration": {"texts": query | {"text": "q"}}}
    prepared_task = prepared(task([{"q": "Hi"}], steering=steering, cross=query | {"fields": {"other": "q"}}))
    (arm,) = prepared_task.arms
    crossed = [document.fields["other"] for document in prepared_task.documents]
    for texts in arm.vector_inputs[0].positive.texts, arm.calibration.texts, crossed:
        assert {int(text.split()[1].rstrip(":")) // 100 for text in texts} == {0, 1}


@pytest.mark.slow
def test_a_task_of_lm_eval_keeps_its_order_and_says_so(write, mirror, capsys):
    prepared_task = prepared("winogrande", limit=2, dataset_root=mirror)
    assert [document.id for document in prepared_task.documents] == [0, 1]
    assert "first documents of winogrande, in lm-eval's order" in capsys.readouterr().err
    options = {"limit": 2, "dataset_root": mirror, "set": "shuffle=true"}
    samples = {tuple(d.id for d in prepared("winogrande", seed=n, **options).documents) for n in range(4)}
    assert len(samples) > 1
    assert "first documents" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cells", "wanted", "kept"),
    [
        (["1", "1.0", " 1", "1.00", "10", "0", 1, 1.0], "1", [0, 1, 2, 3, 6, 7]),
        (["maths", "maths ", "Maths", "\u00a0maths", "art"], "maths", [0, 1, 2, 3]),
        (["art.", "\uff41rt", "art", "arts", "art!"], "art", [0, 1, 2]),
        (["caf\u00e9", "cafe\u0301", "cafe"], "café", [0, 1]),
        (["TRUE", "1", "yes", "1.0", True, "FALSE", "no", ""], "true", [0, 1, 2, 3, 4]),
        ([True, False], "0", [1]),
        (["yes", "1", "Paris"], "yes", [0]),
        (["007", "7", "7.0"], "007", [0]),
        (["12345678901234567890", "12345678901234567891"], "12345678901234567891", [1]),
        (["", " ", None, math.nan, "none"], "", [0, 1, 2, 3]),
        ([None, "none", "NaN", math.nan], ["none", "nan"], [1, 2]),
    ],
)
def test_where_matches_a_value_however_it_was_typed(cells, wanted, kept):
    assert chosen(column(*cells), where={"x": wanted}) == kept


def test_where_names_a_value_that_matches_no_row():
    with pytest.raises(InputError, match="'atr'; did you mean 'art'"):
        chosen(column("maths", "art"), where={"x": ["maths", "atr"]})


def test_a_range_says_how_many_empty_cells_it_left_out(capsys):
    rows = column("0.7", "", " ", None, math.nan, "NaN", "NA", " 0.5", 0.2)
    assert chosen(rows, where={"x": {"at_least": 0.5}}) == [0, 7]
    assert "leaves out 6 of 9 rows, in which 'x' is empty" in capsys.readouterr().err
    with pytest.raises(InputError, match="'0,7', which is not a number"):
        chosen(column("0,7"), where={"x": {"at_least": 0.5}})


def test_a_key_that_is_typed_in_several_ways_has_one_fold_and_one_cluster(task):
    spellings = "Topic {}", "Topic {}", "topic {} ", "TOPIC  {}"
    rows = [{"q": f"{n}{i}", "x": each.format(n)} for n in range(20) for i, each in enumerate(spellings)]
    clean = [row | {"x": f"Topic {index // 4}"} for index, row in enumerate(rows)]
    assert chosen(rows, fold="1/2", fold_by="x") == chosen(clean, fold="1/2", fold_by="x")
    prepared_task = prepared(task(rows, cluster_by="x"))
    assert len(set(map(prepared_task.cluster, prepared_task.documents))) == 20


def test_a_recipes_same_matches_numbers_however_they_were_typed(task, write):
    query = {"dataset_path": write("bank.csv", "id,text\n1.0,a\n1,b\n2.0,c"), "same": "id", "text": "text"}
    steering = {"vector": {"positive": query, "negative": "no"}, "layer": 0}
    (arm,) = prepared(task([{"q": "Hi", "id": 1}], steering=steering)).arms
    assert arm.vector_inputs[0].positive.texts == ("a", "b")


def test_few_shot_examples_match_a_value_however_it_was_typed(task):
    rows = [{"q": "a", "x": "Maths"}, {"q": "b", "x": 1}, {"q": "c", "x": "maths "}, {"q": "d", "x": "1.0"}]
    samples = evaluate("scripted", task(rows, fewshot_config={"same": "x"}), num_fewshot=1)["samples"]["t"]
    assert [re.findall(r"\b[a-d]\b", sample["prompt"])[0] for sample in samples] == list("cdab")


@pytest.fixture
def quiz(write, monkeypatch, tmp_path):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    write("mirror/owner/quiz/test.jsonl", [{"q": "fruit"}, {"q": "river"}])
    write("mirror/owner/quiz/validation.jsonl", [{"q": "bird"}])
    write("mirror/owner/quiz/train.jsonl", '{"q": "tree"}\n{"q": "Name a\n')

    def questions(split, path="owner/quiz", **keys):
        rows = Datasets(Path("mirror")).rows(Data(dataset_path=path, **keys), split, ())
        return [row["q"] for row in rows]

    return questions


CARD = """\
---
configs:
- config_name: default
  data_files:
  - {split: train, path: train.jsonl}
  - {split: validation, path: validation.jsonl}
  - {split: test, path: test.jsonl}
dataset_info:
  splits:
  - {name: train, num_examples: 2}
  - {name: validation, num_examples: 1}
  - {name: test, num_examples: 2}
---
"""


@pytest.mark.slow
@pytest.mark.parametrize("card", ["", CARD], ids=["by_name", "by_card"])
@pytest.mark.parametrize("is_mirrored", [True, False])
def test_only_the_splits_in_use_are_read(quiz, write, card, is_mirrored):
    write("mirror/owner/quiz/README.md", card)
    path = "owner/quiz" if is_mirrored else str(Path("mirror/owner/quiz").absolute())
    assert quiz("test", path) == ["fruit", "river"]
    assert quiz("validation+test[:1]", path) == ["bird", "fruit"]
    with pytest.raises(InputError, match="cannot load dataset"):
        quiz("train", path)
    with pytest.raises(InputError, match="did you mean 'test'"):
        quiz("tests", path)


@pytest.mark.parametrize("card", ["", CARD], ids=["by_name", "by_card"])
def test_a_mirror_may_lack_a_split_and_may_be_edited(quiz, write, card):
    write("mirror/owner/quiz/README.md", card)
    Path("mirror/owner/quiz/train.jsonl").unlink()
    assert quiz("test") == ["fruit", "river"]
    write("mirror/owner/quiz/test.jsonl", [{"q": "cloud"}])
    assert quiz("test") == ["cloud"]


def test_other_programs_still_get_every_split(quiz, write):
    write("mirror/owner/quiz/train.jsonl", [{"q": "tree"}])
    assert quiz("test") == ["fruit", "river"]
    assert set(datasets.load_dataset("mirror/owner/quiz")) == {"train", "validation", "test"}


@pytest.mark.parametrize("cache", ["datasets", "datasets/steer-eval/test"], ids=["whole", "one_split"])
def test_offline_a_cached_dataset_is_found(quiz, write, monkeypatch, cache):
    write("mirror/owner/quiz/train.jsonl", [{"q": "tree"}])
    if cache == "datasets":
        datasets.load_dataset("mirror/owner/quiz")
    else:
        quiz("test")
    shutil.move(f"{cache}/quiz", f"{cache}/owner___quiz")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    rows = Datasets().rows(Data(dataset_path="owner/quiz"), "test", ())
    assert [row["q"] for row in rows] == ["fruit", "river"]


@pytest.mark.slow
def test_an_address_that_leads_nowhere_is_named(quiz, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        files = f"http://127.0.0.1:{server.server_port}/gone.jsonl?version=2"
        try:
            with pytest.raises(InputError, match="no file is at its address"):
                quiz("train", "json", dataset_kwargs={"data_files": files})
        finally:
            server.shutdown()


def test_an_unused_entry_of_data_files_is_not_opened(quiz):
    files = {"test": "test.jsonl", "train": "absent.jsonl"}
    assert quiz("test", dataset_kwargs={"data_files": files}) == ["fruit", "river"]
