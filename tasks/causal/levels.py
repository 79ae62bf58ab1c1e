"""Sorts labelled or rated texts into `high` and `low`."""

import math

from datasets import Dataset

_WORDS = dict.fromkeys(("high", "yes", "true", "positive"), 1.0) | dict.fromkeys(
    ("low", "no", "false", "negative"), 0.0
)


def high_and_low(rows: Dataset) -> Dataset:
    """The top and bottom quarters of the scale: 4 and up against 2 and down, if ratings run from 1 to 5."""
    columns = {name.casefold(): name for name in rows.column_names}
    column = columns.get("rating") or columns.get("label")
    if column is None:
        raise ValueError(
            f"the data needs a column `rating` or `label`, and has {', '.join(rows.column_names)}"
        )
    rated = [(row, _number(row[column])) for row in rows if row[column] not in (None, "")]
    values = {value for _, value in rated}
    if len(values) < 2:
        raise ValueError(f"the column {column!r} needs at least two different values")
    lowest, span = min(values), max(values) - min(values)
    return Dataset.from_list(
        [
            row | {"level": "high" if value - lowest > span / 2 else "low"}
            for row, value in rated
            if abs((value - lowest) / span - 0.5) >= 0.25
        ]
    )


def _number(value: object) -> float:
    text = str(value).strip().casefold()
    try:
        number = _WORDS[text] if text in _WORDS else float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is neither a number nor one of {', '.join(_WORDS)}")
    return number
