"""One strength of one direction, measured for a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

from steering_harness.results.samples import Sample
from steering_harness.stats.directions import RandomEffects, against_random
from steering_harness.stats.paired import Difference
from steering_harness.stats.verdicts import Dose
from steering_harness.summary.arms import Arms, changes_by_direction
from steering_harness.summary.degradation import coherent_change, incoherent_share, is_degraded, is_incoherent
from steering_harness.summary.pairs import ConditionSamples, PairedChange, mean_change, pairs_of

_Change = tuple[Sample, Sample, float]


@dataclass(frozen=True)
class Dosing:
    metric: str
    is_rate: bool
    max_incoherent: float
    arms: Arms

    def dose(self, cell: ConditionSamples, clean: ConditionSamples) -> Dose:
        changes = self._changes(cell, clean)
        effect = self._difference(changes)
        coherent = [each for each in changes if not (is_incoherent(each[0]) or is_incoherent(each[1]))]
        # Fixed directions show their own variance, and so come before noise.
        arms = sorted(self.arms.random_arms(cell).items(), key=lambda arm: self.arms.is_noise(arm[0]))
        random = arms[0][1] if arms else []
        scored = {own.trial for own, _, _ in changes}
        return Dose(
            strength=cell.axes.strength,
            degraded=is_degraded(cell, clean, self.max_incoherent),
            effect=effect,
            random=self._against(random, clean, changes, effect) if random else None,
            when_coherent=effect if len(coherent) == len(changes) else self._difference(coherent),
            scored=len(scored),
            unscored=len({sample.trial for sample in cell.samples} - scored),
            random_incoherent=incoherent_share(*random) if random else 0.0,
        )

    def _against(
        self,
        random: Sequence[ConditionSamples],
        clean: ConditionSamples,
        changes: list[_Change],
        effect: Difference,
    ) -> RandomEffects | None:
        if not (self.arms.is_noise(random[0].arm) and self.arms.vector_follows_document):
            others = changes_by_direction(random, clean, self._change)
            return against_random(effect.estimate, effect.clusters, others)
        # Both arms have a direction for each document, so the documents' variance holds the directions'.
        noise = {(own.doc_id, own.repeat): change for own, _, change in self._changes(random[0], clean)}
        both = [
            (own, other, change - noise[key])
            for own, other, change in changes
            if (key := (own.doc_id, own.repeat)) in noise
        ]
        excess = self._difference(both)
        return (
            RandomEffects(excess.clusters, sum(noise.values()) / len(noise), None, excess) if both else None
        )

    def _change(self, own: Sample, clean: Sample) -> float | None:
        return None if own.is_left_out(self.metric) else coherent_change(self.metric, own, clean)

    def _changes(self, cell: ConditionSamples, clean: ConditionSamples) -> list[_Change]:
        changes = ((own, other, self._change(own, other)) for own, other in pairs_of(cell, clean))
        return [(own, other, change) for own, other, change in changes if change is not None]

    def _difference(self, changes: Sequence[_Change]) -> Difference:
        paired = [PairedChange((own.trial, other.trial), own.cluster, value) for own, other, value in changes]
        return mean_change(paired, self.is_rate)
