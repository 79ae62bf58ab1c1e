"""What an analysis of one steered condition works with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steering_harness.base.errors import RunFailed
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Capture
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import Floats
from steering_harness.trials.answering import run_trials, trial_key
from steering_harness.trials.planning import Trial
from steering_harness.trials.samples import sample_of, unscored_sample

_PENALTIES = np.logspace(-4, 3, 15)
"""As multiples of the mean squared length of a centred vector."""


@dataclass(frozen=True)
class ConditionTrials:
    """One trial a document, all under one condition."""

    engine: Engine
    trials: Sequence[Trial]

    @property
    def layers(self) -> tuple[int, ...]:
        """From the last steered block to the top."""
        return tuple(range(self.trials[0].condition.layers[-1], self.engine.source.block_count))

    @cached_property
    def injected(self) -> Floats:
        """[documents, width]: strength times the vector, at the last steered block."""
        steerings = [trial.requests[0].intervention for trial in self.trials]
        nothing = np.zeros(self.engine.source.width)
        return np.array(
            [each.strength * each.vectors[self.layers[0]] if each else nothing for each in steerings]
        )

    @cached_property
    def changes(self) -> Floats:
        """[documents, layers, width]: the steered state less the clean one, at the last prompt token."""
        requests = [
            Capture(request.prompt, self.layers, intervention=steering)
            for request in (trial.requests[0] for trial in self.trials)
            for steering in (request.intervention, None)
        ]
        states = np.array(
            self.engine.run(requests, self.trials[0].weights, "Reading states"), dtype=np.float64
        )
        if not np.isfinite(states).all():
            raise RunFailed("the model's states held NaN or infinity")
        return states[::2] - states[1::2]

    def scored_by(self, scores: dict[str, Floats], **axes: int) -> list[Sample]:
        """Samples that hold these scores alone. NaN is unscored."""
        samples = [unscored_sample(trial, trial_key(trial, self.engine)) for trial in self.trials]
        for index, sample in enumerate(samples):
            sample.axes |= axes
            sample.scores = {
                name: None if np.isnan(v[index]) else float(v[index]) for name, v in scores.items()
            }
        return samples

    def run_as(self, arm: str, changed: Iterable[Trial], **axes: int) -> list[Sample]:
        """The samples of altered trials, under the task's own metrics."""
        outcomes = run_trials(list(changed), self.engine, label=None)
        samples = [sample_of(outcome, self.engine.source.codec) for outcome in outcomes]
        return [replace(sample, arm=arm, axes=sample.axes | axes) for sample in samples]


@dataclass(frozen=True)
class AnalysisContext:
    scored: ConditionTrials
    fitting: ConditionTrials
    """Other documents under the same condition, on which anything is fitted or picked."""
    seed: int

    @property
    def shared_change(self) -> Floats:
        """The fitting documents' mean change at the top block."""
        return np.asarray(self.fitting.changes[:, -1].mean(axis=0))

    @cached_property
    def predicted_changes(self) -> Floats:
        """[documents, width]: Av + b, each scored document's change at the top as predicted from its vector.

        There are fewer documents than dimensions, so this is a ridge fit, with its penalty by leave-one-out.
        It shrinks A towards the best multiple of the identity, because the residual stream carries v along.
        """
        from sklearn.linear_model import RidgeCV

        vectors, changes = self.fitting.injected, self.fitting.changes[:, -1]
        if len(np.unique(vectors, axis=0)) == 1:
            return np.tile(self.shared_change, (len(self.scored.trials), 1))
        centred = vectors - vectors.mean(axis=0)
        spread = (centred**2).sum()
        multiple = (centred * changes).sum() / spread
        ridge = RidgeCV(_PENALTIES * spread / len(vectors)).fit(vectors, changes - multiple * vectors)
        return np.asarray(ridge.predict(self.scored.injected) + multiple * self.scored.injected)


def cosines(first: Floats, second: Floats) -> Floats:
    """Along the last axis. NaN where a vector is zero."""
    with np.errstate(invalid="ignore"):
        lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
        return np.asarray((first * second).sum(axis=-1) / lengths)
