"""What a cell's text stands for where it is compared or tested. The text itself is never changed."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, cast

Row = dict[str, Any]

# A spreadsheet writes TRUE and FALSE in its user's language.
_FLAGS = dict.fromkeys(("1", "true", "yes", "t", "y", "on", "wahr", "vrai", "verdadero"), True)
_FLAGS |= dict.fromkeys(("0", "false", "no", "f", "n", "off", "falsch", "faux", "falso"), False)
_MISSING = frozenset({"", "-", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"})
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,39})(\.[0-9]{0,40})?|\.[0-9]{1,40})(e[-+]?[0-9]{1,2})?")
_FIGURE = re.compile(r"[-+$€£ ]*[.,]?[0-9][0-9.,' ]*[%$€£]?")
_TYPING_SAMPLE = 1000


class TypedCell(str):
    """Text from a column of flags or numbers. Only a template treats it as anything but text."""

    __slots__ = ()


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not str.strip(value)
    return value is None or (isinstance(value, float) and math.isnan(value))


def cell_key(value: Any) -> str:
    """Equal for one value however it was typed: `1` and `1.0`, `Maths.` and `maths `. `007` is not 7."""
    if is_empty(value):
        return ""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()
    text = text.removesuffix(".") or text
    if not _NUMBER.fullmatch(text):
        return text
    digits = f"{Decimal(text):f}" if Decimal(text) else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def is_missing(value: Any) -> bool:
    """For a cell that should hold a flag or a number, in which a word such as NA is no value."""
    return cell_key(value) in _MISSING


def flag_in(value: Any) -> bool | None:
    return _FLAGS.get(cell_key(value))


def number_in(value: Any) -> int | float | None:
    text = str(value).strip()
    try:
        number = int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return None
    return None if is_empty(number) else number


def is_figure(value: Any) -> bool:
    """A number in any notation, such as 1,5 or 20%."""
    return bool(_FIGURE.fullmatch(cell_key(value)))


def column_keys(values: Sequence[Any], others: Iterable[Any] = ()) -> list[str]:
    """The key of each value, and then of `others`. Only in a column of flags is `yes` the same as `1`."""
    keys = [cell_key(value) for value in values]
    holds_flags = all(key in _FLAGS or key in _MISSING for key in keys)
    keys += map(cell_key, others)
    return [str(_FLAGS.get(key, key)) for key in keys] if holds_flags else keys


def usual_spellings(values: Sequence[Any]) -> list[Any]:
    """Each value as its column most often spells it."""
    keys = column_keys(values)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for key, value in zip(keys, values, strict=True):
        counts[key][repr(value)] += 1
    usual = {key: min(own, key=lambda text: (-own[text], len(text), text)) for key, own in counts.items()}
    by_spelling = {repr(value): value for value in values}
    return [by_spelling[usual[key]] for key in keys]


def with_typed_cells(rows: Sequence[Row], fields: Collection[str]) -> Sequence[Row]:
    """Whether `no` or `0` is a value or a word depends on the rest of its column."""
    if isinstance(rows, list):
        typed = {name for name in fields if _spells_values(row.get(name) for row in rows)}
    else:
        typed = {name for name in fields if name in rows[0] and _spells_values(cast("Any", rows)[name])}
    if not typed:
        return rows
    return [row | {k: TypedCell(row[k]) for k in typed if isinstance(row.get(k), str)} for row in rows]


def _spells_values(column: Iterable[Any]) -> bool:
    cells = list(islice((cell for cell in column if not is_empty(cell)), _TYPING_SAMPLE))
    if not any(isinstance(cell, str) for cell in cells):
        return False
    short = [cell for cell in cells if len(str(cell)) <= 40]
    return 2 * sum(flag_in(cell) is not None or is_figure(cell) or is_missing(cell) for cell in short) > len(
        cells
    )
