"""Tables for the terminal, and the text of their cells."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

from steering_harness.results.estimates import CountedInterval, Interval


class TextTable(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def printable(text: str) -> str:
    """Users' and models' text must not drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in header:
        # A narrow terminal folds a cell, and never cuts a number short.
        table.add_column(printable(name), overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 1000
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    console.print(table)
    console.print()


def number_text(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:.3f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"


def figure_text(figure: Interval) -> str:
    return estimate_text(figure.value, figure.ci_low, figure.ci_high)


def n_text(figure: CountedInterval) -> str:
    return count_text(figure.n, figure.n_unscored)


def estimate_text(value: float | None, low: float | None, high: float | None) -> str:
    return (
        number_text(value)
        if low is None and high is None
        else f"{number_text(value)} [{number_text(low)}, {number_text(high)}]"
    )


def count_text(scored: int, unscored: int) -> str:
    return f"{scored} (+{unscored} unscored)" if unscored else str(scored)
