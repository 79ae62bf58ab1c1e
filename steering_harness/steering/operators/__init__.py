"""Operators, which edit states. Each public module here is a shipped one.

A state's concept score is its cosine to the vector. The short names in brackets are those of "A Geometric
Account of Activation Steering through Angle–Norm Decomposition" (arXiv 2606.06735).
"""

from steering_harness.plugins.registry import Registry
from steering_harness.steering.operators._protocol import Operator, as_operator

__all__ = ["OPERATORS", "Operator"]


OPERATORS = Registry("operator", __name__, as_operator)
