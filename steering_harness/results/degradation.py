"""How much steering degrades text."""

from statistics import fmean

from steering_harness.judges.coherence import incoherence
from steering_harness.judges.protocol import INCOHERENT
from steering_harness.results.pairs import Cell
from steering_harness.results.samples import Sample


def is_incoherent(sample: Sample) -> bool:
    """Whether or not any of the task's judges reports it."""
    if sample.is_broken or sample.response is None:
        return sample.is_broken
    reported = sample.scores.get(INCOHERENT)
    return incoherence(sample.response) is not None if reported is None else bool(reported)


def extra_incoherence(cell: Cell, clean: Cell) -> float:
    """Small models loop now and then with no steering at all."""
    return fmean(map(is_incoherent, cell.samples)) - fmean(map(is_incoherent, clean.samples))
