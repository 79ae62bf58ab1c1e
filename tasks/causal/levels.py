"""Sorts labelled or rated replies into `high` and `low`."""

import math
from collections import Counter

from datasets import Dataset

from steering_harness.base.progress import notify

_WORDS = {
    "high": 1.0,
    "yes": 1.0,
    "true": 1.0,
    "positive": 1.0,
    "low": 0.0,
    "no": 0.0,
    "false": 0.0,
    "negative": 0.0,
}
_UNRATED = "", "none", "na", "n/a", "nan", "null", "-"
_SMALLEST_SHARE = 0.05


def high_and_low(rows: Dataset) -> Dataset:
    """The top and bottom quarters of the ratings' range: 4 and up against 2 and down, if it is 1 to 5."""
    rating, reply = (
        _column(rows, "level", "rating", "label"),
        _column(rows, "reply", "response", "completion"),
    )
    rated = [
        (row, _number(row[rating])) for row in rows if str(row[rating]).strip().casefold() not in _UNRATED
    ]
    values = {value for _, value in rated}
    if len(values) < 2:
        raise ValueError(f"the column {rating!r} needs at least two different values")
    quarter = (max(values) - min(values)) / 4
    low, high = min(values) + quarter, max(values) - quarter
    kept = [
        row | {"reply": row[reply], "level": "high" if value >= high else "low"}
        for row, value in rated
        if not low < value < high
    ]
    counts = Counter(row["level"] for row in kept)
    split = f"{counts['high']} rows are high ({high:g} and up) and {counts['low']} low ({low:g} and down)"
    # One typo, or a -1 for "missing", stretches the range and leaves a side nearly empty.
    if min(counts.values()) <= max(1, _SMALLEST_SHARE * len(rated)):
        raise ValueError(f"{split}. Mend any stray {rating}, or add a column `level` that says high or low")
    notify(f"By {rating}, {split}; {len(rows) - len(kept)} are left out")
    return Dataset.from_list(kept)


def _column(rows: Dataset, *names: str) -> str:
    own = {name.casefold(): name for name in rows.column_names}
    for name in names:
        if name in own:
            return own[name]
    raise ValueError(f"the data needs a column {' or '.join(names)}, and has {', '.join(rows.column_names)}")


def _number(value: object) -> float:
    text = str(value).strip().casefold()
    try:
        number = _WORDS[text] if text in _WORDS else float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is neither a number nor one of {', '.join(_WORDS)}")
    return number
