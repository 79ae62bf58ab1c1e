"""steer-eval: an evaluation harness for activation steering."""

from steering_harness.errors import InputError
from steering_harness.evaluate import evaluate
from steering_harness.train import train

__all__ = ["InputError", "evaluate", "train"]
