"""A run's files: written in a folder per model, whole or not at all, and never over another run's."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.folders import make_writable, write_whole
from steering_harness.base.progress import notify
from steering_harness.base.redaction import without_keys
from steering_harness.files.publishing import redacted_record
from steering_harness.files.text import read_text
from steering_harness.results.run_record import Layout, RunRecord
from steering_harness.results.samples import Sample, Samples
from steering_harness.results.states import states_as_bytes
from steering_harness.results.traces import traces_as_bytes

FORMAT_VERSION = 2
"""Of results and their samples. Those of version 1 lack a sample's answer and why it stopped."""
_SEARCH_VERSION = 1
METRICS_FILE = "metrics.json"
"""A predictor's results."""
MAX_MEGABYTES = 10_000


# JSON allows these raw, but `str.splitlines` breaks a line at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


class RunFiles:
    """Made before the run, so that a folder that cannot be written stops it at once."""

    def __init__(self, output_path: Path, model: str, adapter: str | None) -> None:
        # As in lm-eval, a path that ends in .json names the results file instead of a folder.
        if output_path.suffix == ".json":
            self._folder, self._stem = output_path.parent, output_path.stem
        else:
            name = re.sub(r"[^\w.-]+", "__", f"{model}/{Path(adapter).name}" if adapter else model)
            self._folder, self._stem = output_path / (name[-120:].strip("_.") or "model"), "results"
        make_writable(self._folder, "results")
        self._time = timestamp()
        self._names: dict[str, dict[str, str]] = {}

    def write_results(self, run: RunRecord) -> tuple[Path, RunRecord]:
        """It follows `write_samples`, so that where the results exist their samples do too."""
        assert self._names
        path, run = self._folder / f"{self._stem}_{self._time}.json", run.changed(**self._names)
        write_whole(path, [json_line(redacted_record(run.as_saved()), indent=2)])
        return path, run

    def write_samples(self, samples: Samples, layout: Layout) -> None:
        """Each call replaces what the one before wrote."""
        names: dict[str, dict[str, str]] = {"sample_files": {}, "feature_files": {}, "state_files": {}}

        def write(kind: str, task: str, name: str, parts: Iterable[bytes]) -> None:
            names[kind][task] = name
            write_whole(self._folder / name, parts, is_private=layout.task(task).sensitive)

        for task, own in samples.items():
            stem = f"{task}_{self._time}"
            lines = (json_line(sample.row()) for sample in with_redacted_reasons(own))
            write("sample_files", task, f"samples_{stem}.jsonl", lines)
            if any(traces := [sample.trace for sample in own]):
                write("feature_files", task, f"features_{stem}.safetensors", [traces_as_bytes(traces)])
            if any(states := [sample.states for sample in own]):
                write("state_files", task, f"states_{stem}.safetensors", [states_as_bytes(states)])
        self._names = names

    @property
    def samples_pattern(self) -> Path:
        return self._folder / f"samples_*_{self._time}.jsonl"


def with_redacted_reasons(samples: Sequence[Sample]) -> Sequence[Sample]:
    """A server's words reach a sample only as a reason."""
    # One pass over all of them is much quicker, and nearly always finds nothing.
    together = "\n".join({reason for sample in samples for reason in sample.reasons.values()})
    if without_keys(together) == together:
        return samples
    return [
        replace(sample, reasons={source: without_keys(reason) for source, reason in sample.reasons.items()})
        for sample in samples
    ]


# OLD
def saved_results(places: Iterable[Path], with_metrics: bool = False) -> dict[Path, dict[str, Any]]:
    """The files named, and those under the folders named, less any that a rescored one there replaces."""
    saved: dict[Path, dict[str, Any]] = {}
    for place in places:
        patterns = ["results_*.json", *["metrics*.json"] * with_metrics]
        found = [place]
        if place.is_dir():
            # An output path that ends in .json gives its own name to the results.
            named = (
                path for path in place.rglob("*_????-??-??T*.json") if not path.name.startswith("search_2")
            )
            found = sorted({*named, *(path for each in patterns for path in place.rglob(each))})
        if not found:
            raise InputError(f"{place} holds no {' or '.join(patterns)}")
        own = {path: read_results(path, with_metrics) for path in found}
        replaced = {record.get("rescored_from") for record in own.values()}
        saved |= {path: record for path, record in own.items() if path.name not in replaced}
    return saved


def is_metrics(record: Mapping[str, Any]) -> bool:
    return "macro_f1" in record


def report_name(results_file: Path) -> str:
    stem = results_file.stem.removeprefix("results_").removeprefix("metrics").strip("_")
    return f"report_{stem}.html" if stem else "report.html"


@contextmanager
def understood(path: Path | str) -> Iterator[None]:
    """A file that was edited by hand can lack anything."""
    try:
        yield
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {first_line(error)}") from error


def read_samples(
    path: Path, results: Mapping[str, Any], only: Collection[str] | None = None
) -> dict[str, Any]:
    from steering_harness.results import reading

    return reading.read_samples(path, reading.read_run(path), only)


def read_results(path: Path, with_metrics: bool = False) -> dict[str, Any]:
    results = read_versioned(path, "results", FORMAT_VERSION)
    if "conditions" not in results and not (with_metrics and is_metrics(results)):
        raise InputError(f"{path} is not a results file of steer-eval")
    # Version 1 could hold secrets, which would pass into all that is made from it.
    return redacted_record(results)


def read_versioned(path: Path, kind: str, latest: int) -> dict[str, Any]:
    text = read_text(path, MAX_MEGABYTES)
    try:
        record = json.loads(text)
    except ValueError:
        record = None
    if not isinstance(record, dict) or "format_version" not in record:
        raise InputError(f"{path} is not a {kind} file of steer-eval")
    if record["format_version"] not in range(1, latest + 1):
        raise InputError(
            f"{path} has format version {record['format_version']}: upgrade steer-eval to read it"
        )
    return record


def write_search(folder: Path, found: Sequence[Mapping[str, Any]]) -> None:
    path = folder / f"search_{timestamp()}.json"
    searches = [
        {**each, "tries": [one | {"reason": without_keys(one["reason"])} for one in each["tries"]]}
        for each in found
    ]
    content = json_line({"format_version": _SEARCH_VERSION, "searches": searches}, indent=2)
    write_whole(path, [content], is_private=any(each["sensitive"] for each in found))
    notify(f"Wrote {path}")


def timestamp() -> str:
    return datetime.now().isoformat(timespec="microseconds").replace(":", "-")


def json_line(value: Any, indent: int | None = None) -> bytes:
    text = to_json(value, indent=indent, inf_nan_mode="null", bytes_mode="base64", fallback=_plain).decode()
    return _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
