"""How steering degrades text, and how such text is kept from counting as an effect."""

from statistics import fmean

from steering_harness.judges.coherence import incoherence
from steering_harness.judges.protocol import INCOHERENT
from steering_harness.results.samples import Sample
from steering_harness.summary.pairs import ConditionSamples, plain_change

_MOST_INCOHERENT = 0.5


def is_incoherent(sample: Sample) -> bool:
    """Whether or not any of the task's judges reports it."""
    if sample.is_broken or sample.answer is None:
        return sample.is_broken
    reported = sample.scores.get(INCOHERENT)
    return incoherence(sample.answer) is not None if reported is None else bool(reported)


def incoherent_share(*cells: ConditionSamples) -> float:
    return fmean(is_incoherent(sample) for cell in cells for sample in cell.samples)


def is_degraded(cell: ConditionSamples, clean: ConditionSamples, allowed: float) -> bool:
    """Small models loop now and then with no steering at all, so the allowance is on top of that."""
    return incoherent_share(cell) > min(incoherent_share(clean) + allowed, _MOST_INCOHERENT) + 1e-9


def coherent_change(metric: str, own: Sample, clean: Sample) -> float | None:
    """Gibberish on either side is no change: it is neither French nor compliance, nor their absence."""
    return 0.0 if is_incoherent(own) or is_incoherent(clean) else plain_change(metric, own, clean)
