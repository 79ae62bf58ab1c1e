"""Writing a run's files: in a folder per model, whole or not at all, and never over another run's."""

import re
import tempfile
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from steering_harness.errors import InputError

FORMAT_VERSION = 1

# JSON allows these raw, but `str.splitlines` breaks a line at them.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")


class Output:
    """Made before the run, so that a folder that cannot be written stops it at once."""

    def __init__(self, output_path: Path, model: str, adapter: str | None) -> None:
        # As in lm-eval, a path that ends in .json names the results file instead of a folder.
        if output_path.suffix == ".json":
            self._folder, self._stem = output_path.parent, output_path.stem
        else:
            name = re.sub(r"[^\w.-]+", "__", f"{model}/{Path(adapter).name}" if adapter else model)
            self._folder, self._stem = output_path / (name[-120:].strip("_.") or "model"), "results"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
        except OSError as error:
            raise InputError(f"cannot write results in {self._folder}: {error.strerror}") from error

    def write(self, results: Mapping[str, Any], samples: Mapping[str, Iterable[Mapping[str, Any]]]) -> Path:
        """The results file comes last, so that where it exists its samples do too."""
        time = datetime.now().isoformat(timespec="microseconds").replace(":", "-")
        for task, rows in samples.items():
            _write_whole(self._folder / f"samples_{task}_{time}.jsonl", map(_json, rows))
        path = self._folder / f"{self._stem}_{time}.json"
        _write_whole(path, [_json(results, indent=2)])
        return path


def _write_whole(path: Path, lines: Iterable[str]) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("x", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
        partial.rename(path)
    finally:
        partial.unlink(missing_ok=True)


def _json(value: Any, indent: int | None = None) -> str:
    text = to_json(value, indent=indent, inf_nan_mode="null", bytes_mode="base64", fallback=_plain).decode()
    return _LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
