"""Rows from local JSON, JSONL, CSV, TSV and Parquet files. Text is never retyped: `007` and `null` stay."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from steering_harness.errors import InputError, first_line, unknown
from steering_harness.files.schema import Schema
from steering_harness.files.text import check_size, read_text

Row = dict[str, Any]
Delimiter = Annotated[str, Field(min_length=1, max_length=1)]

MAX_MEGABYTES = 1000
FORMATS = "json", "jsonl", "csv", "tsv", "parquet"

_HEADER_SEARCH_ROWS = 20
_NOT_SPACE = re.compile(r"\S")


class TableOptions(Schema):
    """Spelt as in `datasets.load_dataset`."""

    field: str | None = None
    delimiter: Delimiter | None = None
    sep: Delimiter | None = None
    quoting: Literal[0, 1, 3] = 0
    column_names: list[str] | None = None


def read_table(path: Path, default_format: str, options: TableOptions, wanted: Collection[str]) -> list[Row]:
    """`wanted` names the fields that will be used. They locate a CSV header and match in any letter case."""
    suffix = path.suffix.lower().removeprefix(".")
    match suffix if suffix in FORMATS else default_format:
        case "parquet":
            rows = _parquet(path)
        case "json" | "jsonl":
            rows = list(_json(path, options.field))
        case kind:
            rows = _delimited(path, "\t,;|" if kind == "tsv" else ",;\t|", options, wanted)
    return [_respelled(row, wanted) for row in rows]


def _respelled(row: Row, wanted: Collection[str]) -> Row:
    spelling = {name.casefold(): name for name in wanted if name not in row}
    if not spelling:
        return row
    folded = [key.strip().casefold() for key in row]
    return {
        spelling[fold] if key not in wanted and fold in spelling and folded.count(fold) == 1 else key: value
        for fold, (key, value) in zip(folded, row.items(), strict=True)
    }


def _parquet(path: Path) -> list[Row]:
    import pyarrow.parquet

    check_size(path, MAX_MEGABYTES)
    try:
        return list(pyarrow.parquet.ParquetFile(path).read().to_pylist())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a Parquet file: {first_line(error)}") from error


def _json(path: Path, field: str | None) -> Iterator[Row]:
    """Objects one after another, or in an array."""

    def unrepeated(pairs: list[tuple[str, Any]]) -> Row:
        if len(row := dict(pairs)) < len(pairs):
            raise json.JSONDecodeError(
                "a key appears twice in one object", text, start.start() if start else 0
            )
        return row

    text = read_text(path, MAX_MEGABYTES)
    # Python writes a data frame's missing value as NaN, which must not become the word "nan" in a prompt.
    constants = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}
    decoder = json.JSONDecoder(object_pairs_hook=unrepeated, parse_constant=constants.get)
    end = 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not valid JSON: {_json_fault(error)}") from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{path}: cannot read this JSON: {first_line(error)}") from error
        if field is not None and isinstance(value, dict):
            if field not in value:
                raise InputError(f"{path}: {unknown('field', field, value)}")
            value = value[field]
        for row in value if isinstance(value, list) else [value]:
            if not isinstance(row, dict):
                line = text.count("\n", 0, start.start()) + 1
                raise InputError(f"{path}:{line}: each document must be a JSON object, not {row!r:.60}")
            yield row


def _json_fault(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 3]
    if rest == "```":
        return "remove the Markdown fence (```)"
    if rest.startswith(("//", "/*", "#")):
        return "remove the comment"
    if rest.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        return f"remove the comma before {rest[0]}"
    return error.msg


def _delimited(path: Path, delimiters: str, options: TableOptions, wanted: Collection[str]) -> list[Row]:
    text = read_text(path, MAX_MEGABYTES)
    if text.startswith("```"):
        raise InputError(f"{path}:1: remove the Markdown fence (```) around the table")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiters = options.delimiter or options.sep or delimiters

    def lines(delimiter: str, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, quoting=options.quoting, **dialect)
        try:
            yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        except csv.Error as error:
            raise InputError(
                f"{path}:{reader.line_num}: badly quoted text ({error}). "
                "If quotes are ordinary characters here, set dataset_kwargs.quoting to 3"
            ) from error

    if options.column_names:
        delimiter, header_line, header = delimiters[0], 0, options.column_names
    else:
        names = {name.casefold() for name in wanted}
        candidates = [(d, *line) for d in delimiters for line in islice(lines(d), _HEADER_SEARCH_ROWS)]
        if not candidates:
            return []
        delimiter, header_line, header = max(candidates, key=lambda c: _header_likeness(c[1], c[2], names))
    # A leading space is part of the text, as in the continuation " Paris", unless the header has them too.
    is_spaced = any(name.startswith(" ") for name in header[1:])
    if is_spaced and header_line:
        header = next(cells for line, cells in lines(delimiter, skipinitialspace=True) if line >= header_line)
    header = [name.strip() for name in header]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}:{header_line}: the column {repeated[0]!r} appears twice")

    rows = []
    for line, cells in lines(delimiter, skipinitialspace=is_spaced, strict=True):
        # Joined files repeat their header. In a list of words, though, "word" may be one of them.
        if line <= header_line or (len(header) > 1 and [cell.strip() for cell in cells] == header):
            continue
        if any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{path}:{line}: {len(cells)} cells under a header of {len(header)}. "
                f"Put quotes around text that contains {delimiter!r}"
            )
        if lacking := next(filter(None, header[len(cells) :]), None):
            raise InputError(
                f"{path}:{line}: the row has no cell for {lacking!r}. Add one, or remove the row"
            )
        rows.append({name: cell for name, cell in zip(header, cells, strict=False) if name})
    return rows


def _header_likeness(line: int, cells: list[str], wanted: set[str]) -> tuple[int, int, int]:
    """The header names the most wanted fields and is wider than a title, or else is the first row."""
    names = {cell.strip().casefold() for cell in cells} - {""}
    matches = len(names & wanted)
    return (matches, len(names), -line) if matches else (0, -line, len(names))
