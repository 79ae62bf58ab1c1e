"""Data that is given in Python makes the documents that a JSONL file of it makes."""

import copy
import datetime
import io
import json
from decimal import Decimal
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
import torch

from steering_harness import InputError, evaluate
from steering_harness.files.data_schema import Data
from steering_harness.files.definition import Definition
from steering_harness.files.documents import Datasets, choose_documents
from steering_harness.files.given_data import GivenData

ROWS = [
    {"q": f"Say {word}", "n": n, "share": share, "ok": n != 2, "flag": flag, "tags": [word, "007"]}
    for word, n, share, flag in [
        ("one", 1, 0.1, "yes"),
        ("two", 2, None, "no"),
        ("some", None, 2.5, None),
        ("one", 1, 0.1, "yes"),
        ("five", 5, 3.0, "no"),
    ]
]
FORMS = {
    "list": lambda: ROWS,
    "tuple": lambda: tuple(ROWS),
    "frame": lambda: pd.DataFrame(ROWS),
    "frame of another index": lambda: pd.DataFrame(ROWS, index=[9, 7, 7, 3, 1]),
    "frame with a named index": lambda: pd.DataFrame(ROWS).set_index(["q", "n"]),
    "frame with a column as its index too": lambda: pd.DataFrame(ROWS).set_index("q", drop=False),
    "nullable": lambda: pd.DataFrame(ROWS).convert_dtypes(),
    "narrow": lambda: pd.DataFrame(ROWS).astype({"share": "float32", "q": "category", "flag": "category"}),
    "arrow": lambda: datasets.Dataset.from_list(ROWS).data.table.to_pandas(types_mapper=pd.ArrowDtype),
    "frame from a dataset": lambda: datasets.Dataset.from_list(ROWS).to_pandas(),
    "series": lambda: pd.Series(ROWS),
    "dataset": lambda: datasets.Dataset.from_list(ROWS),
    "selected": lambda: datasets.Dataset.from_list(ROWS[::-1]).select(range(4, -1, -1)),
    "torch format": lambda: datasets.Dataset.from_list(ROWS).with_format("torch", columns=["n"]),
    "pandas format": lambda: datasets.Dataset.from_list(ROWS).with_format("pandas"),
    "splits": lambda: datasets.DatasetDict(
        test=datasets.Dataset.from_list(ROWS), train=datasets.Dataset.from_list(ROWS[:1])
    ),
}


def documents(source, **keys):
    data = Definition.given({"dataset_path": source, **keys}, "task t").parse(Data)
    found = choose_documents(data, Datasets().rows(data, "test", ["Q", "flag"]), 7)
    # As text, so that 1, 1.0 and True differ.
    return [(d.id, d.identity, json.dumps(d.fields, sort_keys=True), type(d.fields["flag"])) for d in found]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("keys", [{}, {"limit": 2}, {"where": {"ok": True}, "fold": "2/2"}])
def test_each_form_gives_the_documents_of_the_file(write, form, keys):
    assert documents(FORMS[form](), **keys) == documents(write("rows.jsonl", ROWS), **keys)


def test_totals_are_left_out_as_in_a_file(write):
    rows = [{"q": q, "flag": flag, "n": n} for q, flag, n in [("a", 1, 5), ("b", 0, 9), ("Total", None, 14)]]
    assert documents(pd.DataFrame(rows)) == documents(write("rows.jsonl", rows))
    assert len(documents(rows)) == 2


@pytest.mark.parametrize(
    ("cell", "plain"),
    [
        *((missing, None) for missing in (float("nan"), np.float32("nan"), pd.NA, pd.NaT)),
        (np.datetime64("NaT", "ns"), None),
        (np.int8(3), 3),
        (np.True_, True),
        (np.str_("007"), "007"),
        (np.array([[0.1], [np.nan]], dtype=np.float32), [[0.1], [None]]),
        (torch.tensor([1, 2]), [1, 2]),
        ({1: (np.float64(2),)}, {"1": [2.0]}),
        (Decimal("1.50"), 1.5),
        (pd.Timestamp("2020-01-02 03:04"), "2020-01-02T03:04:00"),
        (np.datetime64("2020-01-02T03:04", "ns"), "2020-01-02T03:04:00"),
        (datetime.date(2020, 1, 2), "2020-01-02"),
        (pd.Interval(0, 5), "(0, 5]"),
    ],
)
def test_a_cell_becomes_what_json_holds(cell, plain):
    assert repr(GivenData([{"x": cell}]).rows("test")) == repr([{"x": plain}])


def test_a_frame_keeps_each_column_its_type():
    frame = pd.read_csv(io.StringIO("1,2,2020-01-02\n3,,\n"), header=None, dtype={0: float}, parse_dates=[2])
    expected = [{"0": 1.0, "1": 2, "2": "2020-01-02T00:00:00"}, {"0": 3.0, "1": None, "2": None}]
    assert repr(GivenData(frame).rows("test")) == repr(expected)


def test_texts_and_a_transform():
    shouted = datasets.Dataset.from_dict({"text": ["a"]}).with_transform(
        lambda batch: {"text": [text.upper() for text in batch["text"]]}
    )
    for texts in ["A"], np.array(["A"]), pd.Series(["A"]), shouted:
        assert GivenData(texts).rows("test") == [{"text": "A"}]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ([], "no documents in split 'test'"),
        (pd.DataFrame({"q": []}), "no documents in split 'test'"),
        ([ROWS[0], ["a", "b"]], r"task t: dataset_path: row 1 must be a dictionary, not \['a', 'b']"),
        (["a", ROWS[0]], "row 1 must be text"),
        ([1, 2], "row 0 must be a dictionary"),
        (["a.jsonl", "b.csv"], "a list holds rows, not files"),
        (iter(ROWS), "give a list of its rows"),
        (datasets.Dataset.from_list(ROWS).to_iterable_dataset(), "give a list of its rows"),
        (7, "a DataFrame, not int"),
        (ROWS[0], "by split, and in 'q': give a list of rows"),
        ({"q": ["a", "b"]}, "unknown split 'test'; known: q. .* give columns as a DataFrame"),
        ([{"q": {"image": b"\x89PNG"}}], "row 0: q: image: JSON cannot hold a value of type bytes"),
        (pd.DataFrame([[1, 2]], columns=["q", "q"]), "the field 'q' appears twice"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "the field '1' appears twice"),
        (pd.DataFrame({("a", "b"): [1]}), "the columns have several levels"),
    ],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        documents(data)


def test_a_run_has_the_figures_of_files_and_records_no_data(write):
    ends, texts = [{"end": "!"}, {"end": "?"}], [{"text": "private joy"}, {"text": "glad"}]
    before = copy.deepcopy(ROWS)

    def run(rows, ends, texts, others, **options):
        recipe = {
            "positive": {"dataset_path": texts, "text": "text"},
            "negative": {"dataset_path": "some/texts", "text": "q"},
        }
        task = {
            **{"task": "t", "dataset_path": rows, "output_type": "loglikelihood", "limit": 5},
            **{"doc_to_text": "{{q}} {{n or 0}}{% if flag %}.{% endif %}{{end}}", "doc_to_target": " now"},
            "cross": {"dataset_path": ends, "fields": {"end": "end"}},
            "steering": {"vector": recipe, "layer": 1},
        }
        return evaluate("scripted", task, dataset={"some/texts": others}, **options)

    files = [write(f"{index}.jsonl", rows) for index, rows in enumerate([ROWS, ends, texts, ROWS])]
    expected = run(*files)
    given = run(pd.DataFrame(ROWS), datasets.Dataset.from_list(ends), texts, ROWS, output_path="out")
    for key in "conditions", "samples", "hashes", "n-samples":
        assert given[key] == expected[key]
    saved = next(Path("out").rglob("results_*.json")).read_text()
    config, stand_ins = given["configs"]["t"], given["run"]["dataset_files"]
    assert config["dataset_path"].startswith("5 rows from Python (")
    assert config["dataset_path"] == stand_ins["some/texts"] != repr(GivenData(ROWS[::-1]))
    assert (config["dataset_path"] in saved, "private" in saved, before) == (True, False, ROWS)
    assert all(type(row["flag"]) in (str, type(None)) for row in ROWS)
