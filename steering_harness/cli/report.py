"""`steer-eval report`."""

from typing import Any

from steering_harness.reports.commands import write_reports


def main(**options: Any) -> None:
    for page in write_reports(**options):
        print(page)
