"""Operators, which edit states. Each public module here is a shipped one.

A state's concept score is its cosine to the vector. The short names in brackets are those of "A Geometric
Account of Activation Steering through Angle–Norm Decomposition" (arXiv 2606.06735).
"""

from collections.abc import Iterator

from steering_harness.plugins.registry import Registry
from steering_harness.steering.operators._protocol import Operator, as_operator

__all__ = ["OPERATORS", "Operator"]


class _AlsoByName(Registry[Operator]):
    """For callers that still take it for a dictionary."""

    def __iter__(self) -> Iterator[str]:
        return iter(self.shipped)


OPERATORS = _AlsoByName("operator", __name__, as_operator)
