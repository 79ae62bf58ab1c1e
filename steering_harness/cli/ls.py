"""`steer-eval ls`."""

from collections.abc import Sequence
from pathlib import Path

from steering_harness.analyses.loading import ANALYSES
from steering_harness.backends import BACKENDS
from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify
from steering_harness.files.catalog import KINDS, Catalog, Kind
from steering_harness.judges.load import JUDGE_TYPES
from steering_harness.plugins.registry import installed
from steering_harness.reports.terminal import print_table
from steering_harness.steering.operators import OPERATORS
from steering_harness.tasks.selection import TaskSet
from steering_harness.vectors.methods import METHODS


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
    if kind in (None, "plugins"):
        _print_plugins()


def _print_plugins() -> None:
    """An installed one is not imported, so its kind is not known."""
    registries = OPERATORS, METHODS, JUDGE_TYPES, ANALYSES, BACKENDS
    print_table(["kind of plug-in", "shipped"], [[each.kind, ", ".join(each.shipped)] for each in registries])
    if installed():
        print_table(["installed plug-in", "from"], sorted([each.name, each.value] for each in installed()))


def _summary(catalog: Catalog, kind: Kind, name: str) -> str:
    try:
        return str(catalog.get(kind, name).get("summary") or "")
    except InputError as error:
        return f"error: {error}"
