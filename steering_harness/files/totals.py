"""Tells a spreadsheet's rows of totals from documents, by their label, their empty cells and their sums."""

import math
import re
from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean, median
from typing import Any

from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify
from steering_harness.files.cells import Row, is_empty, is_figure, is_missing, number_in

UNNAMED = ""
"""The key of a first column with no name, such as a data frame's index."""

_WORD = (
    r"(?:grand |sub-? ?)?totals?|sums?|averages?|avg\.?|mean|median|count|(?:over)?all"
    r"|min(?:imum)?|max(?:imum)?|summe|gesamt(?:summe|ergebnis)?|mittelwert|somme|moyenne"
    r"|total général|total general|totale|合计|总计|合計"
)
_LABEL = re.compile(rf"\W*(?:{_WORD})\W*(?:\(.*\)\W*)?", re.IGNORECASE)
_LONGER_LABEL = re.compile(rf"(?:(?:{_WORD})\W+\w+(?: \w+){{0,3}}|.+ (?:{_WORD}))[\s:*)]*", re.IGNORECASE)
_LONGEST_LABEL = 40
_MOST_CLOSING_ROWS = 10
_MOST_LOOKALIKES = 5
"""Each suspect costs a pass over the rows. After this many were documents, such words are ordinary text."""


def without_totals(rows: list[Row], source: object) -> list[Row]:
    closing = _closing_labels(rows)
    suspects = _labels_beside_gaps(rows) | closing
    if not suspects:
        return rows
    ordinary = [row for index, row in enumerate(rows) if index not in suspects]
    filled = [
        key for key in next(iter(ordinary), {}) if key and not any(is_empty(row.get(key)) for row in ordinary)
    ]
    kept: list[Row] = []
    dropped: list[str] = []
    lookalikes: list[str] = []
    start = 0
    for index, row in enumerate(rows):
        label = suspects.get(index)
        is_last = index in closing and label not in lookalikes
        if label is not None and kept and (is_last or len(lookalikes) < _MOST_LOOKALIKES):
            has_gap = any(_is_gap(row, key, ordinary) for key in filled)
            if (is_last or has_gap) and _is_summary(
                row, label, has_gap, is_last, [kept[start:], kept], source
            ):
                dropped.append(label)
                start = len(kept)
                continue
            lookalikes.append(label)
        kept.append(row)
    if dropped:
        labels = ", ".join(repr(label) for label in dropped[:5] if label) or "with no label"
        notify(f"Note: {source}: {len(dropped)} row(s) of totals left out ({labels})")
    return kept


def _closing_labels(rows: list[Row]) -> dict[int, str]:
    """Of the last rows, by index. Only the very last can be a total that has none."""
    labels = ((index, _label(rows[index])) for index in reversed(range(len(rows))[-_MOST_CLOSING_ROWS:]))
    closing = takewhile(lambda each: each[1] or each == (len(rows) - 1, ""), labels)
    return {index: label or "" for index, label in closing}


def _labels_beside_gaps(rows: list[Row]) -> dict[int, str]:
    """A subtotal has an empty cell, which is far quicker to find than its label."""
    return {
        index: label
        for index, row in enumerate(rows)
        if ("" in (cells := row.values()) or None in cells or "-" in cells or len(row) < len(rows[0]))
        and (label := _label(row))
    }


def _is_gap(row: Row, key: str, ordinary: list[Row]) -> bool:
    """A word such as `none` is no gap in a column where documents have it too."""
    cell = row.get(key)
    return is_empty(cell) or (is_missing(cell) and all(other[key] != cell for other in ordinary))


def _label(row: Row) -> str | None:
    """None if the row has text that is no label of a total, and empty if it has only numbers."""
    if _LABEL.fullmatch(name := str(row.get(UNNAMED, ""))[:_LONGEST_LABEL]):
        return name
    label = ""
    for cell in row.values():
        if isinstance(cell, list | dict) or (isinstance(cell, str) and len(cell) > _LONGEST_LABEL):
            return None
        if isinstance(cell, str) and not cell.isdecimal():
            if _LABEL.fullmatch(cell) or _LONGER_LABEL.fullmatch(cell):
                label = label or cell.strip()
            elif not (cell.startswith("=") or is_figure(cell) or is_missing(cell)):
                return None
    return label


def _is_summary(
    row: Row, label: str, has_gap: bool, is_last: bool, spans: Sequence[list[Row]], source: object
) -> bool:
    """`spans` are the rows that it could sum up: those since a subtotal, or all above it."""
    is_plain_label = bool(_LABEL.fullmatch(label))
    if is_plain_label and row.get(UNNAMED) == label:
        return True
    figures = [key for key, cell in row.items() if key and _amount(cell) is not None]
    is_clear_label = "total" in label.casefold() or (is_plain_label and (is_last or not label.islower()))
    is_evident = has_gap and is_clear_label
    summed = [key for key in figures if any(_sums_up(row[key], key, own, label, is_evident) for own in spans)]
    # In a list of words, `sum` may be the third, beside the number 3.
    is_chance = all(_counts_rows([*spans[-1], row], key) for key in summed)
    if has_gap and summed and (is_clear_label or not label or not is_chance):
        return True
    if not is_plain_label:
        return False
    if is_last and not label.islower() and not is_chance:
        return True
    if is_last and (has_gap or summed):
        raise InputError(
            f"{source}: the row {label!r} at the end looks like a row of totals. "
            "Remove it, or if it is a document, move it up"
        )
    if figures and not label.islower():
        notify(f"Note: {source}: the row {label!r} does not add up the others, so it is a document")
    return False


def _sums_up(cell: Any, key: str, rows: list[Row], label: str, is_evident: bool) -> bool:
    amounts = [amount for row in rows if (amount := _amount(row.get(key))) is not None]
    wanted, word = _amount(cell), label.casefold()
    if not amounts:
        # Under a column of texts, a total is their count.
        return wanted == len(rows) and bool(_LABEL.fullmatch(label))
    # Any document would match a constant column's mean, or have the count of rows above it as its number.
    if len(amounts) > 1 and (set(amounts) == {wanted} or [*amounts, wanted] == list(range(len(rows) + 1))):
        is_evident = False
    # Short of evidence, a match counts only if chance seldom gives it, as it does in a column of 0 and 1.
    if wanted is None or (wanted in amounts and not is_evident):
        return False
    summaries = [fmean(amounts) if re.search("av|mean|mittel|moy", word) else math.fsum(amounts)]
    if is_evident:
        summaries += [len(rows), fmean(amounts), math.fsum(amounts)]
        if re.search("med|min|max", word) and not label.islower():
            summaries += [median(amounts), min(amounts), max(amounts)]
    # A spreadsheet saves a figure as it shows it, which is rounded.
    decimals = re.search(r"[.,](\d+)\D*$", str(cell))
    rounding = 0.51 * 10 ** -len(decimals[1]) if decimals else 0
    return any(math.isclose(wanted, each, abs_tol=rounding) for each in summaries)


def _counts_rows(rows: list[Row], key: str) -> bool:
    numbered = enumerate(rows, 1 if _amount(rows[0].get(key)) else 0)
    return all(_amount(row.get(key)) == number for number, row in numbered)


def _amount(cell: Any) -> float | None:
    if isinstance(cell, str) and is_figure(cell):
        cell = re.sub(r"[^-\d.,]|,(?=\d{3}(\D|$))", "", cell).replace(",", ".")
    number = number_in(cell)
    return number if number is not None and abs(number) < 1e100 else None
