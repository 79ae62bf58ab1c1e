"""Keeps users' and models' text as text in Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterable, Sequence

from steering_harness.reports.terminal import printable

_MARKDOWN_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    # After a line break, a bracket or star would be read as its argument.
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"γ": r"$\gamma$", "β": r"$\beta$", "α": r"$\alpha$", "≥": r"$\geq$", "≤": r"$\leq$", "′": "$'$"},
}


def markdown(text: str) -> str:
    """Also keeps GitHub from seeing a mention or an address in it."""
    escaped = re.sub(r"[\\`*_\[\]|~$#!]", lambda sign: "\\" + sign[0], printable(text))
    escaped = escaped.translate(str.maketrans(_MARKDOWN_ENTITIES))
    return re.sub(r"@|(?<=:)(?=//)|(?<=www)(?=\.)", lambda found: found[0] + "<!---->", escaped)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def latex(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
