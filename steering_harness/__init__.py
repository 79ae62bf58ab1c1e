"""steer-eval: an evaluation harness for activation steering."""

from typing import TYPE_CHECKING, Any

from steering_harness.errors import InputError
from steering_harness.evaluate import evaluate
from steering_harness.search import search
from steering_harness.train import train

if TYPE_CHECKING:
    from steering_harness.steered_lm import SteeredLM

__all__ = ["InputError", "SteeredLM", "evaluate", "search", "train"]


def __getattr__(name: str) -> Any:
    # It needs torch and lm-eval, for which `steer-eval --help` should not wait.
    if name == "SteeredLM":
        from steering_harness.steered_lm import SteeredLM

        return SteeredLM
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
