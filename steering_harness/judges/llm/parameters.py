"""Fits requests to what a model accepts, which only the server's refusals tell."""

import re
import threading
from typing import Any

from steering_harness.base.progress import notify
from steering_harness.judges.llm.completion import Failure
from steering_harness.judges.llm.endpoint import ApiArgs

Body = dict[str, Any]

_REFUSES = re.compile(r"support|deprecated|unavailable|not (?:allowed|permitted)|only", re.IGNORECASE)
_NOTICES = {
    "temperature": "does not take temperature 0, so it samples at its own default",
    "response_format": "does not take a JSON schema, so the prompt alone asks for the verdict's form",
    "max_tokens": "does not take max_tokens, so it gets max_completion_tokens",
}


class Parameters:
    """Drops a refused default, and never what the user asked for."""

    def __init__(self, model: str, args: ApiArgs) -> None:
        self._model, self._lock = model, threading.Lock()
        self._adjustable = {
            "temperature": "temperature" not in args.model_fields_set,
            "response_format": "structured" not in args.model_fields_set,
            "max_tokens": True,
        }
        self.refused: frozenset[str] = frozenset()

    def fitted(self, body: Body) -> Body:
        refused = self.refused
        kept = {name: value for name, value in body.items() if name not in refused}
        if "max_tokens" in refused and "max_tokens" in body:
            kept.setdefault("max_completion_tokens", body["max_tokens"])
        return kept

    def learn_from(self, failure: Failure) -> None:
        if failure.status not in (400, 422) or not _REFUSES.search(failure.message):
            return
        with self._lock:
            for name, is_adjustable in self._adjustable.items():
                if is_adjustable and name not in self.refused and _blames(failure, name):
                    self.refused |= {name}
                    notify(f"{self._model} {_NOTICES[name]}")


def _blames(failure: Failure, name: str) -> bool:
    if failure.param:
        return failure.param == name
    # A name before a colon is a key of the request, which some servers repeat.
    return bool(re.search(rf"""\b{name}\b(?!\\?['"]:)""", failure.message, re.IGNORECASE))
