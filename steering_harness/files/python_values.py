"""Values that were given in Python, as the same YAML would be read. What the caller holds is not changed."""

import os
import re
from collections.abc import Iterator, Mapping, MappingView, Sequence
from datetime import date
from enum import Enum
from numbers import Real
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, about
from steering_harness.base.schema import KeyPath
from steering_harness.files.given_data import GivenData
from steering_harness.files.yaml_values import MAX_NESTING, holds_text, keys_in
from steering_harness.plugins.function import Function, GivenObject

_FUNCTION = re.compile(r"!function +([\w./-]+)")


def from_python(value: Any, at: KeyPath = ()) -> Any:
    """A plain copy of `value`, which stands at the path `at`. Code, vectors and data are wrapped."""
    if len(at) > MAX_NESTING:
        raise InputError(f"{at[0]}: more than {MAX_NESTING} levels of nesting, or a value that holds itself")
    if value is None or isinstance(value, Function | GivenData):
        return value
    if keys_in(at)[-1:] == ["dataset_path"] and not isinstance(value, str | os.PathLike):
        with about(".".join(keys_in(at))):
            return GivenData(value)
    if callable(value):
        return GivenObject(value)
    if isinstance(value, Enum):
        return from_python(value.value, at)
    if isinstance(value, str | os.PathLike | date):
        match = _FUNCTION.fullmatch(str(value))
        return Function(match[1], Path()) if match else str(value)
    if hasattr(value, "tolist"):
        return GivenObject(value) if _is_vector(value, at) else from_python(value.tolist(), at)
    if isinstance(value, Real):
        number = value if isinstance(value, int) else float(value)
        # Listed few-shot examples are data, whose numbers stay numbers.
        return str(number) if holds_text(at) and "samples" not in keys_in(at) else number
    if isinstance(value, Mapping):
        return {str(key): from_python(each, (*at, str(key))) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        raise InputError(f"{'.'.join(keys_in(at))}: a set has no order: give a list")
    if isinstance(value, Iterator):
        raise InputError(f"{'.'.join(keys_in(at))}: a generator would be used up: give a list")
    if isinstance(value, Sequence | MappingView):
        return [from_python(each, (*at, index)) for index, each in enumerate(value)]  # type: ignore[arg-type]
    return GivenObject(value)


def _is_vector(array: Any, at: KeyPath) -> bool:
    """Elsewhere, an array is a sweep or a list of texts."""
    dimensions = getattr(array, "ndim", 1)
    holds_floats = "float" in str(getattr(array, "dtype", ""))
    if keys_in(at)[-1:] == ["vector"]:
        return dimensions > 0
    return holds_floats and dimensions > (0 if "vector" in keys_in(at) else 1)


def paths_in(value: Any, at: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """A plain value and everything in it."""
    yield at, value
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_in(each, (*at, step))
