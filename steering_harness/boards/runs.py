"""A run as a board sees it: figures, provenance, and what it can be compared with."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.files.publishing import public_record
from steering_harness.reports.facts import facts_of, judge_text, read_a_mirror
from steering_harness.results.samples import Row
from steering_harness.tasks.schema.task import Generation

_NO_BEARING = {
    *("summary", "task_alias", "tag", "metadata", "headline", "analyses", "verdict", "controls"),
    *("sensitive", "meanings"),
    # Each row shows these.
    *("steering.layer", "steering.strength", "adapter_scale"),
    # The hashes of the documents and judges stand for these.
    *("dataset_path", "dataset_kwargs", "dataset_help", "process_docs", "cross", "judges", "metric_list"),
    "shuffle",
    *("steering.vector.summary", "steering.vector.metadata"),
}
FROM_A_MIRROR = "data from a mirror, which may hold only part of the hub's"


@dataclass(frozen=True)
class EvaluationProtocol:
    """Runs are ranked together only if their `terms` are equal."""

    terms: dict[str, str]
    description: str
    subset: str


class BoardRun:
    def __init__(self, record: Row) -> None:
        self._record = record
        """With whole paths, since two files of one name do not make one protocol."""
        self._public = public_record(record)
        self.figures: dict[tuple[str, str, str | None], list[Row]] = defaultdict(list)
        """By task, metric, and what it is a difference from."""
        for row in self._rows():
            self.figures[row["task"], row["metric"], row.get("against")].append(row)

    @property
    def model(self) -> Row:
        return dict(self._public["model"])

    @property
    def model_args(self) -> Row:
        """As they were given, to tell rows apart. They are not to be shown."""
        return dict(self._record.get("model", {}).get("args", {}))

    @property
    def date(self) -> str:
        return str(self._record["run"]["date"])

    @property
    def seed(self) -> int:
        return int(self._record["run"]["seed"])

    @cached_property
    def facts(self) -> dict[str, str]:
        return facts_of(self._public)

    @cached_property
    def provenance(self) -> Row:
        """With no text from a dataset or a reply."""
        keys = "format_version", "model", "run", "software", "hashes", "n-samples", "versions", "configs"
        judges = {name: own | {"first_failure": None} for name, own in self._public["judges"].items()}
        return {key: self._public[key] for key in keys} | {"judges": judges}

    @cached_property
    def file(self) -> str:
        """Where the site keeps its provenance."""
        return f"runs/{digest(self.model, self.facts, self.provenance.get('hashes'))[:16]}.json"

    def has(self, subject: str) -> bool:
        return subject in self._record["configs"]

    def _rows(self) -> Iterator[Row]:
        yield from self._record["conditions"]
        yield from self._record["differences"]

    def settings(self, subject: str) -> list[dict[str, Any]]:
        return [_flat(self._record["configs"][task]) for task in self._tasks(subject)]

    def _tasks(self, subject: str) -> Sequence[str]:
        return list(self._record["group_subtasks"].get(subject, [subject]))

    def protocol(self, subject: str, metrics: Collection[str], free: Sequence[str]) -> EvaluationProtocol:
        record, tasks = self._record, self._tasks(subject)
        judged = [record["judged_metrics"][task] for task in tasks]
        own = {name for task in tasks for name in record["configs"][task]["judges"]}
        names = sorted(own | {each[metric][0] for each in judged for metric in metrics if metric in each})
        judges = {name: record["judges"][name] for name in names}
        terms: dict[str, list[Any]] = defaultdict(list)
        terms["version"] = [record["versions"][name] for name in (subject, *tasks)]
        terms["data"] = [record["hashes"][task]["documents"] for task in tasks]
        terms["judges"] = [(judge["hash"], judge["model"]) for judge in judges.values()]
        for settings in self.settings(subject):
            for key, value in settings.items():
                if not is_under(key, (*_NO_BEARING, *free)) and value is not None:
                    terms[key].append(value)
        counts = [record["n-samples"][task] for task in tasks]
        limits = {
            record["configs"][task]["limit"]
            for task, n in zip(tasks, counts, strict=True)
            if n["effective"] < n["original"]
        } - {None}
        subset = [f"a limit of {' or '.join(map(str, sorted(limits)))} documents a task"] * bool(limits)
        if read_a_mirror(record, tasks):
            subset.append(FROM_A_MIRROR)
        parts = [
            versioned(subject, record["versions"][subject]),
            f"{sum(n['effective'] for n in counts):,} documents",
        ]
        parts += [f"judge {judge_text(name, self._public['judges'][name])}" for name in judges]
        return EvaluationProtocol(
            {key: digest(values) for key, values in terms.items()}, "; ".join(parts), ", and ".join(subset)
        )


def versioned(subject: str, version: object) -> str:
    return subject if version is None else f"{subject}, version {version}"


def is_under(key: str, others: Collection[str]) -> bool:
    parts = key.split(".")
    return any(".".join(parts[:end]) in others for end in range(1, len(parts) + 1))


def _flat(config: Row) -> dict[str, Any]:
    """With dotted keys for the steering block and its vector."""
    config = {**config, "generation_kwargs": _decoding(config)}
    steering = _without_idle_shuffles(config.get("steering") or {})
    vector = {f"steering.vector.{key}": value for key, value in steering.get("vector", {}).items()}
    inner = {f"steering.{key}": value for key, value in steering.items() if key != "vector"}
    return {key: value for key, value in config.items() if key != "steering"} | inner | vector


def _decoding(config: Row) -> Row | None:
    """Equal for runs that decode alike, whichever format they were recorded in."""
    settings: Row | None = config.get("generation_kwargs")
    if settings is None or "max_thinking_toks" in settings:
        return settings
    # With no stop strings given, version 1 cut a chat reply too at a blank line.
    was_cut = config["output_type"] == "generate_until" and config["prompt_format"] != "plain"
    until = ["\n\n"] if was_cut and settings["until"] is None else settings["until"]
    return Generation().model_dump() | dict(settings) | {"until": until}


def _without_idle_shuffles(settings: Row) -> dict[str, Any]:
    """`shuffle` only decides which rows a limit takes."""
    return {
        key: _without_idle_shuffles(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "shuffle" or settings.get("limit") is not None
    }
