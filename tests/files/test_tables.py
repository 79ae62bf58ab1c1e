"""Local data files give the rows that were written, or a message that names the cause."""

import csv
import io
import json
from unittest.mock import Mock

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from steering_harness.base.errors import InputError
from steering_harness.files import tables, totals
from steering_harness.files.data_schema import Data
from steering_harness.files.documents import Datasets
from steering_harness.files.tables import FORMATS, TableOptions, read_table

AWKWARD = [
    "007",
    "null",
    "NA",
    "2024-01-15",
    "1.50",
    " Paris ",
    'say "hi"',
    "a,b;c\td",
    "x\n\ny",
    "北\u2028京",
    "",
]
CITIES = [{"city": "Paris", "country": "France"}, {"city": "São Paulo", "country": "Brazil"}]


def encoded(rows, kind):
    if kind == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), binary := io.BytesIO())
        return binary.getvalue()
    if kind == "json":
        return json.dumps(rows, indent=2)
    if kind == "jsonl":
        return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter="," if kind == "csv" else "\t")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, kind="csv", wanted=("city", "country"), **options):
        path = folder / f"data.{kind}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, "csv", TableOptions(**options), wanted)

    return read


@pytest.mark.parametrize("wanted", [("text",), ()])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_text(read, kind, wanted):
    rows = [{"id": str(index), "text": text} for index, text in enumerate(AWKWARD)]
    assert read(encoded(rows, kind), kind, wanted) == rows


cells = st.text(' a1,;|"\t\né', max_size=6)


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.fixed_dictionaries({"id": st.just("1"), "city": cells, "country": cells}), min_size=1),
    st.sampled_from(["csv", "tsv"]),
    st.sampled_from([("city",), ()]),
)
def test_whatever_the_csv_module_writes_is_read_back(read, rows, kind, wanted):
    assert read(encoded(rows, kind), kind, wanted) == rows


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("city;country\nParis;France\nSão Paulo;Brazil\n", id="semicolons"),
        pytest.param("city\tcountry\nParis\tFrance\nSão Paulo\tBrazil", id="tabs"),
        pytest.param("sep=;\ncity;country\nParis;France\nSão Paulo;Brazil\n", id="excel_hint"),
        pytest.param(
            "City\nBy me, in May, 2025\n\ncity,country\nParis,France\nSão Paulo,Brazil\n", id="titles"
        ),
        pytest.param("\ncity,country\n\nParis,France\n,\n  \nSão Paulo,Brazil\n,\n", id="empty_rows"),
        pytest.param("CITY,Country \nParis,France\nSão Paulo,Brazil\n", id="letter_case"),
        pytest.param("\ufeffcity,country\r\nParis,France\r\nSão Paulo,Brazil\r\n", id="bom_crlf"),
        pytest.param('city, country\nParis, "France"\nSão Paulo, Brazil\n', id="spaced"),
        pytest.param('"city", "country"\n"Paris", "France"\n"São Paulo", "Brazil"\n', id="spaced_quoted"),
        pytest.param(",city,country,\n0,Paris,France\n1,São Paulo,Brazil,,\n", id="unnamed_columns"),
        pytest.param("city,country\nParis,France\ncity,country\nSão Paulo,Brazil\n", id="joined_files"),
    ],
)
def test_untidy_tables_give_the_clean_rows(read, text):
    assert read(text) == CITIES


def test_a_word_list_may_hold_its_own_heading(read):
    assert read("word\nsword\nword\n", wanted=["word"]) == [{"word": "sword"}, {"word": "word"}]


def test_options_are_those_of_datasets(read):
    assert read("Paris:France\nSão Paulo:Brazil", sep=":", column_names=["city", "country"]) == CITIES
    assert read('city\n"Paris" it is\n', "tsv", quoting=3) == [{"city": '"Paris" it is'}]
    assert read(json.dumps({"version": 1, "data": CITIES}), "json", field="data") == CITIES


@pytest.mark.parametrize("options", [{"delimiter": "\\t"}, {"quoting": 2}, {"skiprows": 1}], ids=str)
def test_options_that_would_be_misread_are_refused(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        TableOptions(**options)


def test_json_keeps_its_types_and_tolerates_windows(read):
    text = '\ufeff{"City": "Paris", "n": 1, "tags": [true, null]}\r\n\r\n{"city": "Oslo", "n": 1.5}\r\n'
    assert read(text, "jsonl") == [
        {"city": "Paris", "n": 1, "tags": [True, None]},
        {"city": "Oslo", "n": 1.5},
    ]


def test_nan_in_json_is_a_missing_value(read):
    assert read('{"city": NaN, "country": "NaN"}', "jsonl") == [{"city": None, "country": "NaN"}]


def test_fields_that_differ_only_in_case_stay_apart(read):
    assert read('{"a": 1, "A": 2}\n{"a": 3}\n{"A": 4}', "jsonl", ["a", "A"]) == [
        {"a": 1, "A": 2},
        {"a": 3},
        {"A": 4},
    ]


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("city,country\nParis,France\nOslo,Norway, north\n", "csv", r"csv:3: 3 cells under a header of 2"),
        ("city,country\nParis,France\nExported in May\n", "csv", r"csv:3: the row has no cell for 'country'"),
        ("city,country,city\nParis,France,Nice\n", "csv", r"csv:1: the column 'city' appears twice"),
        ('city,country\n"Paris,France\nOslo,Norway\n', "csv", r"csv:3: badly quoted"),
        ('city\n"Paris" it is\n', "tsv", r"tsv:2: badly quoted.*quoting to 3"),
        ("```csv\ncity\nParis\n```\n", "csv", r"csv:1: remove the Markdown fence"),
        ("city\nSão Paulo\n".encode("cp1252"), "csv", r"not UTF-8 \(byte 6\)"),
        ('{"city": "Paris"}\n{"city": "Oslo",}\n', "jsonl", r"jsonl:2: not valid JSON: .*comma"),
        ('[{"city": "Paris"},\n]', "json", r"json:\d: not valid JSON: .*comma"),
        ('```json\n{"city": "Paris"}\n```', "json", r"json:1: not valid JSON: remove the Markdown fence"),
        ('// Cities\n{"city": "Paris"}', "jsonl", r"jsonl:1: not valid JSON: remove the comment"),
        ('{"city": "Paris"}\n{"city": "a", "city": "b"}\n', "jsonl", r"jsonl:2: .*appears twice"),
        ('{"city": "Paris"}\n"Oslo"\n', "jsonl", r"jsonl:2: each document must be a JSON object"),
        pytest.param("[" * 100_000, "json", r"json: cannot read this JSON", id="deep"),
        ("city,country\n", "parquet", r"not a Parquet file"),
    ],
)
def test_a_broken_file_is_named_with_its_line_and_cause(read, content, kind, message):
    with pytest.raises(InputError, match=message):
        read(content, kind)


@pytest.mark.parametrize("kind", FORMATS)
def test_missing_and_oversized_files(read, kind, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent", kind, TableOptions(), ())
    monkeypatch.setattr(tables, "MAX_MEGABYTES", 0)
    with pytest.raises(InputError, match="larger than the limit"):
        read(encoded(CITIES, kind), kind)


PROMPTS = ["Name a fruit.", 'Hello, how are "you"?', "007", " 北\u2028京"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\n".join(PROMPTS)),
        ("p.TXT", "\ufeff" + " \r\n\r\n".join(PROMPTS) + "\r\n"),
        ("p.json", json.dumps(PROMPTS)),
        ("p.jsonl", "\n".join(map(json.dumps, PROMPTS))),
    ],
)
def test_a_list_of_texts_has_the_field_text(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    rows = Datasets().rows(Data(dataset_path=str(tmp_path / name)), "test", ["text"])
    assert rows == [{"text": text} for text in PROMPTS]


def test_a_table_that_was_saved_as_text_is_a_table(tmp_path):
    (path := tmp_path / "cities.txt").write_text(encoded(CITIES, "tsv"), encoding="utf-8")
    assert Datasets().rows(Data(dataset_path=str(path)), "test", ["city"]) == CITIES


def test_nan_in_parquet_is_a_missing_value(read):
    assert read(encoded([{"city": float("nan")}], "parquet"), "parquet") == [{"city": None}]


@pytest.mark.parametrize(
    "text",
    [
        ",word\n0,apple\n1,river\n2,word\n3,cloud\n",
        "Word,\n,word\n0,apple\n1,river\n2,word\n3,cloud\n",
        ",word,\n0,apple,\n1,river,\n2,word,a note\n3,cloud,\n",
        "word,kind,\napple,a,\nriver,b,\nword,c,a note\ncloud,d,\n",
    ],
)
def test_a_row_that_holds_a_fields_name_is_not_the_header(read, text):
    assert [row["word"] for row in read(text, wanted=["word"])] == ["apple", "river", "word", "cloud"]


@pytest.mark.parametrize(
    "text",
    ["term\napple\nword\ncloud", "term,n\napple,1\nword,2\ncloud,3", "word,\napple,\nword,note\ncloud,"],
)
def test_rows_above_a_doubtful_header_are_not_lost(read, text):
    with pytest.raises(InputError, match=r"csv:3: this row names the field 'word', but the rows above"):
        read(text, wanted=["word"])


def test_a_title_is_left_out_with_a_note(read, capsys):
    assert read("My cities,\ncity,country\nParis,France\nSão Paulo,Brazil") == CITIES
    assert "the header is on line 2, and the 1 row(s) above it" in capsys.readouterr().err


SHEET = "prompt,topic,points\nA fruit?,food,1\nA river?,places,4\n"


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"{SHEET}{label},,5"
            for label in ("Total", "TOTAL:", "Sum", "Grand total", "Total points", "Summe", "")
        ),
        f"{SHEET},Total,5",
        f"{SHEET}Total,-,5.00\nAverage,,2.5\nCount,,2",
        f"{SHEET}Total,2,5",
        f"{SHEET}total,,2",
        f"{SHEET}All,,5",
        f"{SHEET}Total number of points,,5",
        "prompt,topic\nA fruit?,food\nA river?,places\nTotal,2",
        "prompt,topic,points\nA fruit?,food,1\nfood Total,,1\nA river?,places,4\n,places Total,4\nTotal,,5",
        "prompt;points\nA fruit?;1,5\nA river?;4\nTotal;5,5",
        "prompt,points\nA fruit?,1\nA river?,4\nAverage,2.5",
        ",prompt,points\n0,A fruit?,1\n1,A river?,4\nTotal,A fruit?A river?,5",
    ],
)
def test_a_row_of_totals_is_left_out_with_a_note(read, capsys, text):
    assert [row["prompt"] for row in read(text, wanted=["prompt"])] == ["A fruit?", "A river?"]
    assert "of totals left out" in capsys.readouterr().err


@pytest.mark.parametrize("kind", FORMATS)
def test_totals_are_found_in_every_format(read, kind):
    rows = [{"city": "Paris", "country": "France", "n": 2}, {"city": "Oslo", "country": "Norway", "n": 5}]
    rows.append({"city": "Total", "country": None, "n": 7})
    assert [row["city"] for row in read(encoded(rows, kind), kind)] == ["Paris", "Oslo"]


@pytest.mark.parametrize(
    "text",
    [
        f"{SHEET}Total recall is a film.,,5",
        f"{SHEET}Total recall,films,5",
        f"{SHEET}Total,companies,5",
        f"{SHEET}Total,,3\nA bird?,animals,2",
        "prompt\napple\nriver\nTotal",
        ",prompt\n0,Apple\n1,River\n2,Cloud\n3,Total",
        "prompt,label\nKind,1\nNice,1\nMean,1",
        "prompt,label\nApple,1\nRiver,0\nTotal,1",
        "prompt,frequency\napple,12\nriver,30\nTotal,7",
        "id,prompt,topic\n0,A fruit?,food\n1,A river?,places\n2,Count to three,",
        "id,prompt,topic\n0,apple,food\n1,river,places\n2,count,\n3,cloud,sky",
        "prompt,topic,points\nA fruit?,food,1\nA river?,places,1\nTotal recall,,1",
        "prompt,topic,points\nA fruit?,none,1\nA river?,places,4\nTotal recall,none,5",
        f"{SHEET}What is the sum?,,5",
        f"{SHEET}Max Planck,,4",
        "id,prompt,topic\n1,A fruit?,food\n2,A river?,places\n3,Count to three,",
        "prompt,x,y\ndiff,1,1\nsum,2,\ndiff,3,5\nsum,4,",
    ],
)
def test_a_document_that_only_resembles_a_total_stays(read, text):
    assert len(read(text, wanted=["prompt"])) == text.count("\n")


def test_many_rows_that_resemble_totals_take_few_passes(read, monkeypatch):
    monkeypatch.setattr(totals, "_is_summary", spy := Mock(wraps=totals._is_summary))
    text = "prompt,topic,points\n" + "".join(f"A fruit?,food,7\nCount to {n},,2\n" for n in range(300))
    assert len(read(f"{text}Total,,2700", wanted=["prompt"])) == 600
    assert spy.call_count < 10


@pytest.mark.parametrize(
    "text", [f"{SHEET}Total,,9", f"{SHEET}Total,,=SUM(C2:C3)", "id,prompt\n1,a\n2,b\n3,Sum"]
)
def test_a_last_row_that_may_be_either_is_named(read, text):
    with pytest.raises(InputError, match=r"the row '(Total|Sum)' at the end looks like a row of totals"):
        read(text, wanted=["prompt"])
