"""The forms in which an operator or a method may be given: a function, an instance or a class."""

import inspect
from collections.abc import Sequence
from typing import Any

from steering_harness.base.errors import InputError
from steering_harness.plugins.function import blaming


def instance_of(value: Any) -> Any:
    if not isinstance(value, type):
        return value
    with blaming(f"{value.__name__}()"):
        return value()


def check_arguments(function: Any, positional: Sequence[str], keywords: Sequence[str] = ()) -> None:
    """So that a wrong signature is refused before any weights load."""
    expected = f"it must be a function of ({', '.join([*positional, *keywords])})"
    if not callable(function):
        raise InputError(f"{expected}, not a {type(function).__name__}")
    try:
        signature = inspect.signature(getattr(function, "forward", function), follow_wrapped=False)
    # Compiled functions may have none.
    except (ValueError, TypeError):
        return
    try:
        signature.bind(*positional, **dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(f"{expected}: {error}") from None
