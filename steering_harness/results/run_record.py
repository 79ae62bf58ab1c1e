"""The whole of a results file: what the run was, what follows from its samples, and where it came from."""

from typing import Any, NamedTuple

from pydantic import Field

from steering_harness.results.axes import AxisValue
from steering_harness.results.configs import GroupConfig, TaskConfig
from steering_harness.results.estimates import MetricEstimate, MetricSpec, PairedDifference
from steering_harness.results.findings import Agreement, Selection, Tradeoff, TrialCounts, Verdict
from steering_harness.results.provenance import (
    DocumentCounts,
    Invocation,
    JudgeRecord,
    ModelRecord,
    TaskHashes,
    UnreachedCondition,
)
from steering_harness.results.record import Record

FORMAT_VERSION = 2
"""Of results and their samples. `upgrade.py` says what version 1 lacks."""


class MetricSource(NamedTuple):
    judge: str
    metric: str
    """The judge's own name for it."""


JudgedMetrics = dict[str, MetricSource]
"""By the name under which each is reported."""


class Layout(Record):
    """The tasks and groups that were run."""

    group_subtasks: dict[str, list[str]]
    headlines: dict[str, dict[str, AxisValue]]
    versions: dict[str, Any]
    configs: dict[str, GroupConfig | TaskConfig]

    def task(self, name: str) -> TaskConfig:
        config = self.configs[name]
        assert isinstance(config, TaskConfig)
        return config

    def tasks_of(self, name: str) -> list[str]:
        """A group's tasks at any depth, or a task alone."""
        return self.group_subtasks.get(name, [name])


class Manifest(Layout):
    """All that a summary needs, other than the samples."""

    metrics: dict[str, list[MetricSpec]]
    judged_metrics: dict[str, JudgedMetrics]
    selections: list[Selection]
    measured: list[MetricEstimate]
    """Figures that an analysis took from the model, and not from samples."""
    removing_operators: list[str]
    """Those of the run's operators that take their concept away at a positive strength."""


class Summary(Record):
    results: dict[str, dict[str, Any]]
    """The headline figures, in lm-eval's shape."""
    conditions: list[MetricEstimate]
    differences: list[PairedDifference]
    verdicts: list[Verdict]
    achieved: list[MetricEstimate]
    tradeoffs: list[Tradeoff]
    agreement: list[Agreement]
    trial_counts: dict[str, TrialCounts] = {}


class Provenance(Record):
    judges: dict[str, JudgeRecord]
    writer: dict[str, Any] | None
    out_of_reach: list[UnreachedCondition]
    n_samples: dict[str, DocumentCounts] = Field(alias="n-samples")
    hashes: dict[str, TaskHashes]
    model: ModelRecord
    run: Invocation
    software: dict[str, str]


class _Versioned(Record):
    format_version: int


class RunRecord(Provenance, Manifest, Summary, _Versioned):
    rescored_from: str | None = None
    sample_files: dict[str, str] = {}
    feature_files: dict[str, str] = {}
    state_files: dict[str, str] = {}
