"""A run's files: written in a folder per model, whole or not at all, and never over another run's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from steering_harness.base.folders import make_writable, write_whole
from steering_harness.base.redaction import without_keys
from steering_harness.files.publishing import redacted_record
from steering_harness.results.run_record import Layout, RunRecord
from steering_harness.results.samples import Sample, Samples
from steering_harness.results.states import states_as_bytes
from steering_harness.results.traces import traces_as_bytes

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


def report_name(results_file: Path) -> str:
    stem = results_file.stem.removeprefix("results_").removeprefix("metrics").strip("_")
    return f"report_{stem}.html" if stem else "report.html"


def timestamp() -> str:
    return datetime.now().isoformat(timespec="microseconds").replace(":", "-")


def json_line(value: Any, indent: int | None = None) -> bytes:
    text = to_json(value, indent=indent, inf_nan_mode="null", bytes_mode="base64", fallback=_plain).decode()
    return _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
