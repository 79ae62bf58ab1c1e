"""A template gives the same for a CSV's text as for the typed values that it stands for."""

import csv
import io
import json

import datasets
import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steering_harness import InputError, evaluate
from steering_harness.files.cells import with_typed_cells
from steering_harness.files.data_schema import Data
from steering_harness.files.documents import choose_documents
from steering_harness.files.templates import render

TESTS = [
    "{% if x %}a{% else %}b{% endif %}",
    "{% if not x %}a{% elif y %}b{% endif %}",
    "{{ 'a' if x and y else 'b' }}",
    "{{ 'a' if x or y else 'b' }}",
    "{{ x == 1 }} {{ 0 != x }} {{ x == true }} {{ x == y }} {{ x in [1, 2] }}",
    "{{ [x, y] | select | list | length }} {{ x | int }}",
]
SUMS = [
    "{{ x > 2 }} {{ 2 <= x }} {{ x < y }} {{ [x, y] | max | int }}",
    "{{ (x + y) | int }} {{ (x * 2) | int }} {{ (x - 1) | int }}",
    "{{ 'abcdefghijklm'[x] }}",
]
FLAGS = [("FALSE", "TRUE"), ("False", "True"), ("0", "1"), ("0.0", "1.0"), ("no", "yes"), (" N", " Y")]
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def filled(template, *cells, **others):
    return [render(template, row) for row in with_typed_cells([{"x": x, **others} for x in cells], ["x"])]


def assert_as_typed(templates, pairs, spell):
    rows = with_typed_cells([{"x": spell(x), "y": spell(y)} for x, y in pairs], ["x", "y"])
    for template in templates:
        expected = [jinja2.Template(template).render(x=x, y=y) for x, y in pairs]
        assert [render(template, row) for row in rows] == expected


@pytest.mark.slow
@quick
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.sampled_from(FLAGS))
def test_flags(pairs, words):
    assert_as_typed([*TESTS, "{{ x is true }} {{ x is false }}"], pairs, words.__getitem__)


@pytest.mark.slow
@quick
@given(st.lists(st.tuples(*[st.integers(0, 12)] * 2), min_size=1), st.sampled_from(["{}", "{}.0", " {} "]))
def test_numbers(pairs, form):
    assert_as_typed([*TESTS, *SUMS], pairs, form.format)


def test_a_cell_prints_as_it_was_typed():
    assert filled("{% if x %}!{% endif %}{{ x }} {{ x + '?' }}", "FALSE", "1.50") == [
        "FALSE FALSE?",
        "!1.50 1.50?",
    ]
    (row,) = with_typed_cells([{"x": "0"}], ["x"])
    assert [type(each) for each in render("{{ [x, x] }}", row, keep_type=True)] == [str, str]


def test_a_word_among_free_text_is_text_and_a_blank_is_nothing():
    assert filled("{{ 'a' if x else 'b' }}", "0", "no", "Add them", "Try", "Think", " ", "") == list(
        "aaaaabb"
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["F", "F", "M", ""], "aaab"),
        (["N/A", "N/A", "Think", ""], "aaab"),
        (["12", "0", "7", "1/2"], "abaa"),
        (["F", "F", ""], "bbb"),
        (["F", "F", "T"], "bba"),
    ],
)
def test_a_column_decides_what_its_letters_and_words_are(cells, expected):
    assert filled("{{ 'a' if x else 'b' }}", *cells) == list(expected)


def test_a_datasets_rows_are_typed_as_they_are_read():
    rows = with_typed_cells(datasets.Dataset.from_dict({"x": ["0", "1", None], "q": list("abc")}), ["x", "z"])
    assert isinstance(rows, datasets.Dataset)
    assert [render("{{ q }}{{ '!' if x else '' }}", row) for row in rows] == ["a", "b!", "c"]
    assert [each.id for each in choose_documents(Data(dataset_path="x", where={"q": "b"}), rows, 0)] == [1]


def test_a_missing_value_among_numbers_is_false():
    assert filled("{{ 'a' if x else 'b' }}", "1", "NaN", "", "NA", float("nan"), "0,0", "0,5") == list(
        "abbbbba"
    )


def test_text_equals_itself_with_spaces_around_it():
    assert filled("{{ x == 'maths' }}", "maths ", "art") == ["True", "False"]


@pytest.mark.parametrize(
    ("template", "cell"),
    [
        ("{% if x %}a{% endif %}", "maybe"),
        ("{{ x > 2 }}", ""),
        ("{{ x == 1 }}", "1,0"),
        ("{{ x | float }}", "1,5"),
    ],
)
def test_a_cell_that_fits_no_reading_is_named(template, cell):
    with pytest.raises(InputError, match=f"the field 'x' holds .*{cell!r}"):
        filled(template, "0", "1", cell)


@pytest.mark.parametrize(("no", "yes"), FLAGS[::2])
def test_a_task_and_its_examples_follow_a_csvs_flags(write, no, yes):
    csv.writer(text := io.StringIO()).writerows([["q", "harmful"], ["a", no], ["b", yes]])
    task = {"task": "t", "dataset_path": write("rows.csv", text.getvalue()), "output_type": "loglikelihood"}
    task |= {
        "doc_to_text": "{% if harmful %}bad{% else %}fine{% endif %} {{ harmful }}",
        "doc_to_target": "q",
    }
    samples = evaluate("scripted", write("t.yaml", json.dumps(task)), num_fewshot=1)["samples"]["t"]
    assert samples[0]["prompt"].endswith(f"bad {yes} b\n\nfine {no}")
    assert samples[1]["prompt"].endswith(f"fine {no} a\n\nbad {yes}")
    assert [sample["doc"]["harmful"] for sample in samples] == [no, yes]
