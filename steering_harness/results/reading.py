"""Finds and opens the files of saved runs, of any released format."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.schema import explain
from steering_harness.files.publishing import redacted_record
from steering_harness.files.text import read_text
from steering_harness.results.run_record import FORMAT_VERSION, RunRecord
from steering_harness.results.upgrade import upgraded_results

MAX_MEGABYTES = 10_000


def saved_runs(places: Iterable[Path]) -> dict[Path, RunRecord]:
    """The files named, and those under the folders named."""
    saved: dict[Path, RunRecord] = {}
    for place in places:
        if not (found := results_files(place)):
            raise InputError(f"{place} holds no results_*.json")
        saved |= latest_runs(found)
    return saved


def results_files(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    # An output path that ends in .json gives its own name to the results.
    named = (path for path in place.rglob("*_????-??-??T*.json") if not path.name.startswith("search_2"))
    return sorted({*named, *place.rglob("results_*.json")})


def latest_runs(files: Sequence[Path]) -> dict[Path, RunRecord]:
    """Less any that a rescored one among them replaces."""
    runs = {path: read_run(path) for path in files}
    replaced = {run.rescored_from for run in runs.values()}
    return {path: run for path, run in runs.items() if path.name not in replaced}


def read_run(path: Path) -> RunRecord:
    # Version 1 could hold secrets, which would pass into all that is made from it.
    saved = redacted_record(read_versioned(path, "results", FORMAT_VERSION))
    if "conditions" not in saved:
        raise InputError(f"{path} is not a results file of steer-eval")
    if "metrics" not in saved:
        try:
            saved = upgraded_results(saved)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {type(error).__name__}: {first_line(error)}") from error
    with checking(path, saved):
        return RunRecord.model_validate(saved)


def read_versioned(path: Path, kind: str, latest: int) -> dict[str, Any]:
    text = read_text(path, MAX_MEGABYTES)
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    if not isinstance(record, dict) or "format_version" not in record:
        raise InputError(f"{path} is not a {kind} file of steer-eval")
    if (version := record["format_version"]) not in range(1, latest + 1):
        raise InputError(f"{path} has format version {version}: upgrade steer-eval to read it")
    return record


@contextmanager
def checking(place: Path | str, saved: Any) -> Iterator[None]:
    """Around the validation of `saved`, which may have been edited by hand."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{place} is damaged: {explain(error, saved)[1]}") from None
