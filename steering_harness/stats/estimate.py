"""A value with its 95% interval. It stands apart so that naming it imports no SciPy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """What the data cannot tell is None, never zero."""

    value: float | None = None
    stderr: float | None = None
    low: float | None = None
    high: float | None = None
