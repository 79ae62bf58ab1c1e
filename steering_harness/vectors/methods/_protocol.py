"""What a method is given, does and declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steering_harness.base.errors import first_line
from steering_harness.steering.forms import check_arguments, instance_of

Activations = NDArray[np.float32]
"""[texts, width]"""


@dataclass(frozen=True, eq=False, kw_only=True)
class FitContext:
    positive: Any
    negative: Any
    """The states [texts, width], in float32 on the CPU. They are the method's own copy."""
    layer: int
    """The block that they were read from."""
    seed: int
    """Below 2³², from the run's seed, the texts and the steered layer."""


class Method(ABC):
    """The long form of a method."""

    takes_arrays: bool = False
    """Its states are NumPy arrays, and not torch tensors."""
    needs_many_texts: bool = False
    """With few positive texts, the user is told that it may not find the concept."""
    has_mean_difference_length: bool = False
    """Its vector is as long as the mean difference, so such methods can share their random controls."""

    @abstractmethod
    def fit(self, context: FitContext) -> Any:
        """A vector [width], or a mapping with that under `vector`, and other tensors for an operator."""


class _ShortForm(Method):
    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function

    def fit(self, context: FitContext) -> Any:
        """Much of NumPy, `np.mean` included, refuses a tensor. So code that fails is tried on arrays."""
        try:
            return self._function(context.positive.clone(), context.negative.clone())
        except Exception as with_tensors:
            try:
                return self._function(context.positive.numpy(), context.negative.numpy())
            except Exception as with_arrays:
                first, second = first_line(with_tensors), first_line(with_arrays)
                if first != second:
                    with_tensors.args = (f"{first}; and given NumPy arrays in place of tensors: {second}",)
                raise with_tensors from None


def as_method(value: Any) -> Method:
    method = instance_of(value)
    if isinstance(method, Method):
        check_arguments(method.fit, ("context",))
        return method
    check_arguments(method, ("positive", "negative"))
    return _ShortForm(method)
