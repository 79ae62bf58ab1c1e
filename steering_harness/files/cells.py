"""What a cell's text stands for where it is compared or tested. The text itself is never changed."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import partial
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
_LONGEST_VALUE = 40


class TypedCell(str):
    """Text from a column of flags or numbers. Only a template treats it as anything but text."""

    __slots__ = ()


class FlagCell(TypedCell):
    """Text from a column of flags, where any other word is in doubt."""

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
    spellings = list(map(repr, values))
    counts, by_spelling = Counter(spellings), dict(zip(spellings, values, strict=True))
    keys = dict(zip(by_spelling, column_keys(list(by_spelling.values())), strict=True))
    usual: dict[str, Any] = {}
    for spelling in sorted(counts, key=lambda text: (-counts[text], len(text), text)):
        usual.setdefault(keys[spelling], by_spelling[spelling])
    return [usual[keys[spelling]] for spelling in spellings]


def with_typed_cells(rows: Sequence[Row], fields: Collection[str]) -> Sequence[Row]:
    """Whether `no` or `0` is a value or a word depends on its column. A list's rows are changed in place."""
    if not isinstance(rows, list):
        dataset = cast("Any", rows)
        types = {name: own for name in fields if name in rows[0] and (own := _cell_type(dataset[name]))}
        return dataset.with_transform(partial(_typed_batch, types)) if types else rows
    for name in fields:
        if cell_type := _cell_type(row.get(name) for row in rows):
            for row in rows:
                if isinstance(row.get(name), str):
                    row[name] = cell_type(row[name])
    return rows


def _typed_batch(types: Mapping[str, type[TypedCell]], batch: dict[str, list[Any]]) -> dict[str, list[Any]]:
    return batch | {
        name: [cell and types[name](cell) for cell in batch[name]] for name in types if name in batch
    }


def _cell_type(column: Iterable[Any]) -> type[TypedCell] | None:
    """None for a column of text. A word such as NA fits any column, so it has no say."""
    cells = list(islice((cell for cell in column if not is_empty(cell)), _TYPING_SAMPLE))
    if not any(isinstance(cell, str) for cell in cells):
        return None
    keys = [key for cell in cells if (key := cell_key(str(cell)[:_LONGEST_VALUE])) not in _MISSING]
    flags = [key for key in keys if key in _FLAGS]
    if len(flags) < len(keys) and len({_FLAGS[key] for key in flags}) == 1:
        # Beside M, and with no T, F is a letter.
        flags = [key for key in flags if not (len(key) == 1 and key.isalpha())]
    number_count = sum(key not in _FLAGS and is_figure(key) for key in keys)
    if keys and 2 * (len(flags) + number_count) <= len(keys):
        return None
    return TypedCell if number_count else FlagCell
