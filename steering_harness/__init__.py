"""steer-eval: an evaluation harness for activation steering."""

import importlib
from typing import TYPE_CHECKING, Any

from steering_harness.base.errors import InputError
from steering_harness.evaluate import evaluate
from steering_harness.search import search
from steering_harness.train import train

if TYPE_CHECKING:
    from steering_harness.boards.site import write_leaderboards
    from steering_harness.gate.comparison import compare
    from steering_harness.predictor.commands import evaluate_predictor, train_predictor
    from steering_harness.reports.commands import write_reports
    from steering_harness.results.results import Results, load_results
    from steering_harness.states import HiddenStates, hidden_states
    from steering_harness.steered_lm import SteeredLM

__all__ = [
    "HiddenStates",
    "InputError",
    "Results",
    "SteeredLM",
    "compare",
    "evaluate",
    "evaluate_predictor",
    "hidden_states",
    "load_results",
    "search",
    "train",
    "train_predictor",
    "write_leaderboards",
    "write_reports",
]

# These need libraries for which `steer-eval --help` should not wait.
_MODULE_OF = {
    "Results": "results.results",
    "load_results": "results.results",
    "HiddenStates": "states",
    "hidden_states": "states",
    "SteeredLM": "steered_lm",
    "compare": "gate.comparison",
    "evaluate_predictor": "predictor.commands",
    "train_predictor": "predictor.commands",
    "write_leaderboards": "boards.site",
    "write_reports": "reports.commands",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
