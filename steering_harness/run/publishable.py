"""Settings as a results file may hold them."""

from typing import Any

from steering_harness.files.catalog import SHIPPED
from steering_harness.files.publishing import without_secrets
from steering_harness.plugins.function import Function


def publishable(value: Any) -> Any:
    """Plain values, without credentials or the place where this package is installed."""
    return without_secrets(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, str) and value.startswith(str(SHIPPED / "tasks")):
        return value.removeprefix(str(SHIPPED))[1:]
    return repr(value) if isinstance(value, Function) else value
