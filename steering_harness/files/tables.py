"""Rows from local JSON, JSONL, CSV, TSV, Parquet and text files. Text is never retyped: `007` stays."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from steering_harness.base.errors import InputError, first_line, unknown
from steering_harness.base.progress import notify
from steering_harness.base.schema import Schema
from steering_harness.files.cells import Row as Row
from steering_harness.files.cells import is_empty
from steering_harness.files.text import check_size, read_text
from steering_harness.files.totals import UNNAMED, without_totals

Delimiter = Annotated[str, Field(min_length=1, max_length=1)]

MAX_MEGABYTES = 1000
FORMATS = "json", "jsonl", "csv", "tsv", "parquet"
SUFFIXES = *FORMATS, "txt"
BUILDERS = *FORMATS, "text"
"""As a `dataset_path`, these name no dataset but the format of its `data_files`."""
TEXT_FIELD = "text"
"""The one field of a list of texts."""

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
    if suffix in FORMATS or (suffix == "txt" and default_format not in FORMATS):
        default_format = suffix
    match default_format:
        case "parquet":
            rows = _parquet(path)
        case "json" | "jsonl":
            rows = _json(path, options.field)
        case "txt" if not options.model_fields_set:
            rows = _lines(path, options, wanted)
        case kind:
            rows = _delimited(path, ",;\t|" if kind == "csv" else "\t,;|", options, wanted)
    return tidied(rows, path, wanted)


def tidied(rows: list[Row], source: object, wanted: Collection[str]) -> list[Row]:
    """Without totals or a column of row numbers, and with the `wanted` fields spelt as they are wanted."""
    rows = without_totals(rows, source)
    for row in rows:
        row.pop(UNNAMED, None)
    return [_respelled(row, wanted) for row in rows]


def _lines(path: Path, options: TableOptions, wanted: Collection[str]) -> list[Row]:
    """A text on each line, unless it is a table that a spreadsheet saved as text with tabs."""
    lines = [line for line in read_text(path, MAX_MEGABYTES).split("\n") if line.strip()]
    heading = {cell.strip().casefold() for line in lines[:1] if "\t" in line for cell in line.split("\t")}
    if any(name.casefold() in heading for name in wanted):
        return _delimited(path, "\t", options, wanted)
    if lines and lines[0].startswith("```") and lines[-1].strip() == "```":
        raise InputError(f"{path}:1: remove the Markdown fence (```) around the texts")
    return [{TEXT_FIELD: line.rstrip()} for line in lines]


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
        table = pyarrow.parquet.ParquetFile(path).read()
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a Parquet file: {first_line(error)}") from error
    rows: list[Row] = table.to_pylist()
    for name in (column.name for column in table.schema if pyarrow.types.is_floating(column.type)):
        for row in rows:
            # As in JSON, NaN must not become the word "nan" in a prompt.
            row[name] = None if is_empty(row[name]) else row[name]
    return rows


def _json(path: Path, field: str | None) -> list[Row]:
    """Objects or strings, one after another or in an array."""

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
    rows: list[Any] = []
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
            if not isinstance(row, type(rows[0]) if rows else dict | str):
                line = text.count("\n", 0, start.start()) + 1
                kind = "string" if rows and isinstance(rows[0], str) else "object"
                raise InputError(f"{path}:{line}: each document must be a JSON {kind}, not {row!r:.60}")
            rows.append(row)
    return [{TEXT_FIELD: row} if isinstance(row, str) else row for row in rows]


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
        above = {line: cells for d, line, cells in candidates if d == delimiter and line < header_line}
        _check_above_header(path, above, header_line, header, names)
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
        row = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        rows.append(row if header[0] else row | {UNNAMED: cells[0]})
    return rows


def _names(cells: list[str]) -> set[str]:
    return {cell.strip().casefold() for cell in cells} - {""}


def _header_likeness(line: int, cells: list[str], wanted: set[str]) -> tuple[int, bool, int, int]:
    """The header is the first row that names the most wanted fields. A title fills only the first cell."""
    matches = len(_names(cells) & wanted)
    return matches, matches > 0 and bool(_names(cells[1:])), -line, len(_names(cells))


def _check_above_header(
    path: Path, above: dict[int, list[str]], line: int, header: list[str], wanted: set[str]
) -> None:
    """A row of data may happen to hold a field's name, and the rows above it must not be lost."""
    if not above:
        return
    adjoining = [above[each] for each in takewhile(above.__contains__, range(line - 1, 0, -1))]
    named = _names(header) & wanted
    is_table = all(
        len(cells) == len(header) and len(_names(cells)) >= len(_names(header)) for cells in adjoining[:2]
    )
    if len(adjoining) > 1 and len(named) == 1 and (is_table or named <= _names(adjoining[-1])):
        raise InputError(
            f"{path}:{line}: this row names the field {min(named)!r}, but the rows above it look like data. "
            "Put a header that names the task's fields on the first line"
        )
    notify(f"Note: {path}: the header is on line {line}, and the {len(above)} row(s) above it are left out")
