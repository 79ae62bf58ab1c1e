"""Finds and opens the files of saved runs, of any released format."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.schema import explain
from steering_harness.files.publishing import redacted_record
from steering_harness.files.text import read_text
from steering_harness.results.run_record import FORMAT_VERSION, RunRecord
from steering_harness.results.samples import SAMPLE_FIELDS, Sample
from steering_harness.results.states import read_states
from steering_harness.results.store import with_redacted_reasons
from steering_harness.results.traces import read_traces
from steering_harness.results.upgrade import upgraded_results, upgraded_sample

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
    if saved["format_version"] == 1:
        try:
            saved = upgraded_results(saved)
        except (LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged: {type(error).__name__}: {first_line(error)}") from error
    with checking(path, saved):
        return RunRecord.model_validate(saved)


def read_samples(
    path: Path, run: RunRecord, only: Collection[str] | None = None, with_states: bool = False
) -> dict[str, Sequence[Sample]]:
    """Of all tasks, or of `only` some. `run` is what the file at `path` holds."""

    def beside(name: str) -> Path:
        return path.with_name(Path(name).name)

    samples = {}
    for task, name in run.sample_files.items():
        if only is not None and task not in only:
            continue
        own = _samples_in(beside(name), run.format_version)
        if len(own) != (expected := run.n_samples[task].rows):
            raise InputError(f"{beside(name)} has {len(own)} rows, but the run wrote {expected}")
        if task in run.feature_files:
            traces = read_traces(beside(run.feature_files[task]))
            own = [replace(sample, trace=traces.get(row)) for row, sample in enumerate(own)]
        if with_states and task in run.state_files:
            states = read_states(beside(run.state_files[task]))
            own = [replace(sample, states=states.get(row)) for row, sample in enumerate(own)]
        samples[task] = with_redacted_reasons(own)
    return samples


def _samples_in(file: Path, version: int) -> list[Sample]:
    lines = filter(None, read_text(file, MAX_MEGABYTES).split("\n"))
    try:
        rows = [upgraded_sample(row) if version == 1 else row for row in map(from_json, lines)]
        rows = [row | {"axes": {key: row[key] for key in row if key not in SAMPLE_FIELDS}} for row in rows]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged: {first_line(error)}") from error
    with checking(file, rows):
        return _sample_list().validate_python(rows)


@cache
def _sample_list() -> TypeAdapter[list[Sample]]:
    return TypeAdapter(list[Sample])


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
