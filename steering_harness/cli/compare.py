"""`steer-eval compare`."""

from typing import Any

from steering_harness.base.errors import RunFailed
from steering_harness.gate.comparison import run_gate
from steering_harness.gate.summary import as_markdown, headline, table_of
from steering_harness.reports.terminal import print_table, printable


def main(markdown: bool = False, **options: Any) -> None:
    comparison = run_gate(**options)
    if markdown:
        print(as_markdown(comparison), end="")
    else:
        title, header, rows = table_of(comparison)
        print(printable(title))
        if rows:
            print_table(header, rows)
        print(headline(comparison))
    if not comparison.passed:
        raise RunFailed("the new run does not hold up against the baseline")
