"""Tells a spreadsheet's rows of totals from documents, by their label, their empty cells and their sums."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

from steering_harness.errors import InputError
from steering_harness.files.cells import Row, is_empty, is_figure, is_missing, number_in
from steering_harness.progress import notify

UNNAMED = ""
"""The key of a first column with no name, such as a data frame's index."""

_WORD = (
    r"(?:grand |sub-? ?)?totals?|sums?|averages?|avg\.?|mean|median|count|overall|min(?:imum)?|max(?:imum)?"
    r"|summe|gesamt(?:summe|ergebnis)?|mittelwert|somme|moyenne"
    r"|total général|total general|totale|合计|总计|合計"
)
_LABEL = re.compile(rf"\W*(?:{_WORD})\W*(?:\(.*\)\W*)?", re.IGNORECASE)
_LONGER_LABEL = re.compile(rf"(?:{_WORD})\W+\w+(?: \w+)?\W*|.+ (?:{_WORD})\W*", re.IGNORECASE)
_LONGEST_LABEL = 40


def without_totals(rows: list[Row], path: Path) -> list[Row]:
    suspects = {index: label for index, row in enumerate(rows) if (label := _label(row))}
    if rows and _label(rows[-1]) == "":
        suspects[len(rows) - 1] = ""
    if not suspects:
        return rows
    ordinary = [row for index, row in enumerate(rows) if index not in suspects]
    filled = [
        key for key in next(iter(ordinary), {}) if key and not any(is_empty(row.get(key)) for row in ordinary)
    ]
    last_ordinary = max((index for index in range(len(rows)) if index not in suspects), default=-1)
    kept: list[Row] = []
    dropped: list[str] = []
    start = 0
    for index, row in enumerate(rows):
        if index in suspects and kept:
            label, is_last = suspects[index], index > last_ordinary
            has_gap = any(is_missing(row.get(key)) for key in filled)
            if (is_last or has_gap) and _is_summary(row, label, has_gap, is_last, [kept, kept[start:]], path):
                dropped.append(label)
                start = len(kept)
                continue
        kept.append(row)
    if dropped:
        labels = ", ".join(repr(label) for label in dropped[:5] if label) or "with no label"
        notify(f"Note: {path}: {len(dropped)} row(s) of totals left out ({labels})")
    return kept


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
    row: Row, label: str, has_gap: bool, is_last: bool, spans: Sequence[list[Row]], path: Path
) -> bool:
    """`spans` are the rows that it could sum up: all above it, or those since a subtotal."""
    is_plain_label = bool(_LABEL.fullmatch(label))
    if is_plain_label and row.get(UNNAMED) == label:
        return True
    figures = {key: cell for key, cell in row.items() if key and _amount(cell) is not None}
    summed = [
        key
        for key, cell in figures.items()
        if any(_sums_up(cell, key, span, label, has_gap) for span in spans)
    ]
    if has_gap and summed:
        return True
    if not (is_plain_label and is_last):
        return False
    # In a list of words, `sum` may be the third, beside the number 3.
    if not label.islower() and any(not _counts_rows([*spans[0], row], key) for key in summed):
        return True
    if has_gap or summed:
        raise InputError(
            f"{path}: the row {label!r} at the end looks like a row of totals. "
            "Remove it, or if it is a document, move it up"
        )
    if figures and not label.islower():
        notify(f"Note: {path}: the row {label!r} does not add up the others, so it is a document")
    return False


def _sums_up(cell: Any, key: str, rows: list[Row], label: str, has_gap: bool) -> bool:
    amounts = [amount for row in rows if (amount := _amount(row.get(key))) is not None]
    wanted, word = _amount(cell), label.casefold()
    is_evident = has_gap and bool(label)
    # Short of that, a match counts only if chance seldom gives it, as it does in a column of 0 and 1.
    if wanted is None or not amounts or (wanted in amounts and not is_evident):
        return False
    summaries = [fmean(amounts) if re.search("av|mean|mittel|moy", word) else math.fsum(amounts)]
    if is_evident:
        summaries += [len(rows), fmean(amounts), math.fsum(amounts)]
        summaries += [median(amounts), min(amounts), max(amounts)] if re.search("med|min|max", word) else []
    # A spreadsheet saves a figure as it shows it, which is rounded.
    decimals = re.search(r"[.,](\d+)\D*$", str(cell))
    rounding = 0.51 * 10 ** -len(decimals[1]) if decimals else 0
    return any(math.isclose(wanted, each, abs_tol=rounding) for each in summaries)


def _counts_rows(rows: list[Row], key: str) -> bool:
    return [_amount(row.get(key)) for row in rows] in (list(range(len(rows))), list(range(1, len(rows) + 1)))


def _amount(cell: Any) -> float | None:
    if isinstance(cell, str) and is_figure(cell):
        cell = re.sub(r"[^-\d.,]|,(?=\d{3}(\D|$))", "", cell).replace(",", ".")
    number = number_in(cell)
    return number if number is not None and abs(number) < 1e100 else None
