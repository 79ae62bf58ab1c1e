"""Labelled trials with their features, as arrays with a row for each trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steering_harness.judges.protocol import OUTCOMES
from steering_harness.predictor.features import Matrix
from steering_harness.predictor.schema import FeatureSchema
from steering_harness.results.predictor_metrics import Source

UNDER, SUCCESS, OVER = range(len(OUTCOMES))
UNLABELLED = -1

Mask = NDArray[np.bool_]
Texts = NDArray[np.str_]


@dataclass(frozen=True)
class UnitCosts:
    """What is needed to turn a search's tokens and judge calls into its whole cost."""

    share_above: float
    """Of the model's blocks, those above the steered one."""
    seconds_per_reply: float | None
    seconds_per_judgement: float | None


@dataclass(frozen=True)
class FeatureTable:
    schema: FeatureSchema
    costs: UnitCosts | None
    features: Matrix
    label: NDArray[np.int64]
    concept: Texts
    prompt: Texts
    """A hash or number, so that no dataset text is saved with a predictor."""
    series: Texts
    """Equal for the rows of a concept that differ only in prompt and strength."""
    strength: NDArray[np.float64]
    prompt_tokens: NDArray[np.float64]
    reply_tokens: NDArray[np.float64]
    """NaN where a length is not known."""
    unseen: frozenset[str] = frozenset()
    """The concepts that their source sets aside."""
    sources: list[Source] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Mask | NDArray[np.int64]) -> "FeatureTable":
        return replace(self, **{name: values[rows] for name, values in self._arrays().items()})

    def _arrays(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @staticmethod
    def joined(tables: Sequence["FeatureTable"]) -> "FeatureTable":
        """A trial that several of them hold counts once, as the last has it."""
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(t, name) for t in tables]) for name in tables[0]._arrays()
        }
        timed = [t.costs for t in tables if t.costs and t.costs.seconds_per_reply]
        whole = replace(
            tables[0],
            costs=timed[-1] if timed else tables[0].costs,
            unseen=frozenset().union(*(table.unseen for table in tables)),
            sources=[source for table in tables for source in table.sources],
            **arrays,
        )
        trials = zip(whole.concept, whole.prompt, whole.series, whole.strength, strict=True)
        return whole[np.array(sorted({trial: row for row, trial in enumerate(trials)}.values()))]


def label_of(scores: Mapping[str, Any], suffix: str = "") -> int:
    return next((label for label, name in enumerate(OUTCOMES) if scores.get(name + suffix)), UNLABELLED)
