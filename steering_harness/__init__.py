"""steer-eval: an evaluation harness for activation steering."""

from steering_harness.errors import InputError
from steering_harness.evaluate import evaluate

__all__ = ["InputError", "evaluate"]
