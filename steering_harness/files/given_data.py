"""Data that was given in Python, as the rows that a JSONL file of it would hold."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from typing import Any
from uuid import UUID

from steering_harness.base.errors import InputError, about, unknown
from steering_harness.base.hashing import digest
from steering_harness.files.tables import SUFFIXES, TEXT_FIELD, Row

_EVERY_SPLIT = None


class GivenData:
    """A copy of rows, texts, a `Dataset` or a DataFrame, or of a dictionary of these by split."""

    def __init__(self, data: object) -> None:
        self._splits: dict[str | None, list[Row]] = {}
        if not isinstance(data, Mapping):
            self._splits[_EVERY_SPLIT] = _rows(data)
            return
        for split, own in data.items():
            with about(f"a dictionary gives data by split, and in {str(split)!r}"):
                self._splits[str(split)] = _rows(own)

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def name(self) -> str:
        """What results record in place of the data."""
        count = sum(map(len, self._splits.values()))
        return f"{count} row{'s' * (count != 1)} from Python ({digest(list(self._splits.items()))[:32]})"

    def rows(self, split: str) -> list[Row]:
        """The caller may change them."""
        rows = self._splits.get(split, self._splits.get(_EVERY_SPLIT))
        if rows is None:
            raise InputError(
                f"{unknown('split', split, map(str, self._splits))}. "
                "A dictionary gives data by split: give columns as a DataFrame"
            )
        return [dict(row) for row in rows]


def _is_a(value: object, module: str, name: str) -> bool:
    """Whoever holds such a value has imported its library, so we need not."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _rows(data: Any) -> list[Row]:
    rows: list[Any] = []
    for index, row in enumerate(_items(data)):
        if not isinstance(row, (str if isinstance(rows[0], str) else Mapping) if rows else Mapping | str):
            kind = "text, as the first is" if rows and isinstance(rows[0], str) else "a dictionary"
            raise InputError(f"row {index} must be {kind}, not {row!r:.60}")
        try:
            rows.append(_cell(row))
        except InputError as error:
            raise InputError(f"row {index}: {error}") from None
        except RecursionError:
            raise InputError(f"row {index} holds itself") from None
    if rows and all(isinstance(row, str) and PurePath(row).suffix[1:].lower() in SUFFIXES for row in rows):
        raise InputError("a list holds rows, not files: list those under dataset_kwargs.data_files")
    return [{TEXT_FIELD: row} if isinstance(row, str) else row for row in rows]


def _items(data: Any) -> Iterable[Any]:
    if _is_a(data, "pandas", "DataFrame"):
        return _frame_rows(data)
    if _is_a(data, "datasets", "Dataset"):
        # A format only changes the types of cells, but a transform changes what they say.
        return data if data.format["type"] == "custom" else data.with_format(None)  # type: ignore[no-any-return]
    if isinstance(data, Iterator) or _is_a(data, "datasets", "IterableDataset"):
        raise InputError("a generator or a stream may be endless, or be used up: give a list of its rows")
    if (isinstance(data, Sequence) and not isinstance(data, str | bytes)) or getattr(data, "ndim", 0) == 1:
        return data  # type: ignore[no-any-return]
    raise InputError(f"give a list of rows, a datasets.Dataset or a DataFrame, not {type(data).__name__}")


def _frame_rows(frame: Any) -> Iterator[Row]:
    if frame.columns.nlevels > 1:
        raise InputError("the columns have several levels: give each one name")
    # An index with a name is a column that was put aside. One with none only numbers the rows.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [*map(frame.index.get_level_values, named), *(column for _, column in frame.items())]
    names = _keys([*named, *frame.columns])
    return (dict(zip(names, cells, strict=True)) for cells in zip(*map(_column, columns), strict=True))


def _column(column: Any) -> list[Any]:
    cells = list(column.array)
    is_plain_float = _is_a(column.dtype, "numpy", "dtype") and column.dtype.kind == "f"
    if is_plain_float and column.hasnans and (column.dropna() % 1 == 0).all():
        # pandas makes floats of integers once one is missing, and a prompt would show 3 as 3.0.
        return [None if cell is None else int(cell) for cell in map(_cell, cells)]
    return cells


def _keys(keys: Iterable[object]) -> list[str]:
    names = [str(key) for key in keys]
    if len(set(names)) < len(names):
        raise InputError(f"the field {max(names, key=names.count)!r} appears twice")
    return names


def _cell(value: Any) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        cells = {}
        for name, each in zip(_keys(value), value.values(), strict=True):
            try:
                cells[name] = _cell(each)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return cells
    if isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0:
        return [_cell(each) for each in value]
    return _scalar(value)


def _scalar(value: Any) -> Any:
    if isinstance(value, Enum):
        return _cell(value.value)
    if _is_a(value, "numpy", "floating"):
        # By its digits: as a Python float, float32's 0.1 is 0.10000000149.
        value = float(str(value))
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if _is_a(value, "numpy", "datetime64") or _is_a(value, "numpy", "timedelta64"):
        # In nanoseconds, the item would be an integer.
        return _cell(value.astype(value.dtype.str.replace("ns", "us")).item())
    if hasattr(value, "item") and hasattr(value, "dtype"):
        return _cell(value.item())
    is_of_pandas = type(value).__module__.startswith("pandas")
    if is_of_pandas and sys.modules["pandas"].isna(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if is_of_pandas or isinstance(value, str | PurePath | timedelta | UUID):
        return str(value)
    raise InputError(f"JSON cannot hold a value of type {type(value).__name__}: convert it, or leave it out")
