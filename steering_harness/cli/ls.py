"""`steer-eval ls`."""

from collections.abc import Sequence
from pathlib import Path

from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify
from steering_harness.files.catalog import KINDS, Catalog, Kind
from steering_harness.reports.terminal import print_table
from steering_harness.tasks.selection import TaskSet


def main(kind: str | None = None, include_path: Sequence[Path] = ()) -> None:
    catalog = Catalog(include_path)
    for error in catalog.unreadable:
        notify(f"Not listed: {error}")
    for each in KINDS:
        if kind in (None, f"{each}s"):
            print_table(
                [each, "summary"], [[name, _summary(catalog, each, name)] for name in catalog.names(each)]
            )
    if kind in (None, "tags"):
        print_table(
            ["tag", "members"], [[tag, ", ".join(names)] for tag, names in TaskSet(catalog).tags.items()]
        )


def _summary(catalog: Catalog, kind: Kind, name: str) -> str:
    try:
        return str(catalog.get(kind, name).get("summary") or "")
    except InputError as error:
        return f"error: {error}"
