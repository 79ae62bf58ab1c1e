"""The rows that a `where` keeps."""

from collections.abc import Sequence
from typing import Any, cast

from steering_harness.base.errors import InputError, unknown
from steering_harness.base.progress import notify
from steering_harness.files.cells import Row, column_keys, is_empty, is_missing, number_in
from steering_harness.files.data_schema import Bounds, Data


def rows_where(data: Data, rows: Sequence[Row]) -> list[int]:
    ids = list(range(len(rows)))
    # Ranges come last, so that only the empty cells of rows that are otherwise wanted are counted.
    for name, wanted in sorted(data.where.items(), key=lambda item: isinstance(item[1], Bounds)):
        column = _column(rows, name)
        if isinstance(wanted, Bounds):
            ids = _within(wanted, ids, column, name)
        else:
            ids = _among(wanted, ids, column, name)
    return ids


def _column(rows: Sequence[Row], name: str) -> list[Any]:
    for row in rows if isinstance(rows, list) else [rows[0]]:
        if name not in row:
            raise InputError(f"where: {unknown('field', name, row)}")
    # A hub dataset gives a whole column far faster than its rows.
    return [row[name] for row in rows] if isinstance(rows, list) else list(cast("Any", rows)[name][:])


def _among(wanted: list[Any], ids: list[int], column: list[Any], name: str) -> list[int]:
    texts = ["" if is_empty(cell) else str(cell) for cell in column]
    distinct = list(set(texts))
    keys = column_keys(distinct, wanted)
    found, sought = keys[: len(distinct)], keys[len(distinct) :]
    for value, key in zip(wanted, sought, strict=True):
        if key not in found:
            known = {text[:40] for text in distinct}
            raise InputError(f"where: no document matches in {name!r}: {unknown('value', str(value), known)}")
    kept = {text for text, key in zip(distinct, found, strict=True) if key in sought}
    return [index for index in ids if texts[index] in kept]


def _within(bounds: Bounds, ids: list[int], column: list[Any], name: str) -> list[int]:
    kept, empty_count = [], 0
    for index in ids:
        cell = column[index]
        number = cell if isinstance(cell, int | float) and not is_empty(cell) else number_in(cell)
        if number is not None:
            kept += [index] if bounds.admits(number) else []
        elif is_missing(cell):
            empty_count += 1
        else:
            raise InputError(f"where: the field {name!r} holds {cell!r:.60}, which is not a number")
    if empty_count:
        notify(f"Note: where leaves out {empty_count} of {len(ids)} rows, in which {name!r} is empty")
    return kept
