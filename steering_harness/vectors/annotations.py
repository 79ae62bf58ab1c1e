"""The layer and the scale that someone saved beside their vector."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from steering_harness.base.errors import InputError
from steering_harness.files.cells import number_in
from steering_harness.vectors.containers import Container
from steering_harness.vectors.hook_points import HOOK_KEYS, block_of, elsewhere

_LAYER_KEYS = (
    *("layer", "layers", "layer_idx", "layer_index", "layer_id", "layer_ids", "layer_num"),
    *("target_layer", "best_layer"),
)
_SCALE_KEYS = (
    "scale",
    "strength",
    "coefficient",
    "coeff",
    "coef",
    "steering_coefficient",
    "multiplier",
    "alpha",
)
_PLACE = re.compile(r"\d|mlp|att|head|embed|norm|(?<![a-z])(?:pre|mid|in)(?![a-z])", re.IGNORECASE)
"""In the name of a hook or a layer's type, it says more than `residual` or `decoder_block` does."""
_NUMERIC = re.compile(r"\d|^(nan|-?inf)$")
_MOST_ENTRIES = 50
"""A larger file is a collection of vectors, of which only one is ever loaded."""


@dataclass(frozen=True)
class Annotations:
    vector_names: list[Any]
    """The entries that are not annotations."""
    layers: tuple[int, ...]
    scale: float


def annotations_of(file: Container) -> Annotations:
    notes = {str(key).lower(): value for key, value in file.metadata.items()}
    names = []
    for name in file.names:
        if (note := _note(file, name)) is None:
            names.append(name)
        else:
            notes |= note
    if _PLACE.search(layer_type := str(notes.get("layer_type"))):
        raise elsewhere(layer_type)
    # A hook's name is exact, where a layer's number may be that of the block whose input is meant.
    hook = next((str(notes[key]) for key in HOOK_KEYS if _PLACE.search(str(notes.get(key)))), None)
    layers = (block_of(hook),) if hook else _agreed(notes, _LAYER_KEYS, _layers, ())
    return Annotations(names, layers, _agreed(notes, _SCALE_KEYS, _scale, 1.0))


def _note(file: Container, name: Any) -> dict[str, Any] | None:
    """What an entry says, or None if it holds vectors. A concept's vector may well be named `scale`."""
    key = str(name).lower()
    if len(file.names) > _MOST_ENTRIES and key not in (*_LAYER_KEYS, *_SCALE_KEYS):
        return None
    # An entry that cannot be read is only at fault once it is chosen.
    with suppress(InputError):
        value = file.load(name)
        if isinstance(value, dict):
            holds_vectors = all(isinstance(layer, int) for layer in value)
            return None if holds_vectors else {str(each).lower(): own for each, own in value.items()}
        if not isinstance(value, np.ndarray):
            return {key: value}
        if value.size == 1 or value.dtype.kind not in "fiu":
            return {key: value}
        if key in (*_LAYER_KEYS, *_SCALE_KEYS) and not (value % 1).any():
            return {key: value}
    return None


def _agreed(
    notes: Mapping[str, Any], keys: tuple[str, ...], read: Callable[[str, Any], Any], default: Any
) -> Any:
    """A word, as in `scale: unit` or `layers: all`, only describes the vector."""
    values = {key: read(key, notes[key]) for key in keys if _NUMERIC.search(str(notes.get(key)))}
    if len(set(values.values())) > 1:
        raise InputError(f"its {' and '.join(values)} differ, so it is unclear which one counts")
    return next(iter(values.values()), default)


def _layers(key: str, value: Any) -> tuple[int, ...]:
    if span := re.fullmatch(r"(\d{1,4})-(\d{1,4})", str(value)):
        value = list(range(int(span[1]), int(span[2]) + 1)) or value
    items = value.strip("[]").split(",") if isinstance(value, str) else np.ravel(value).tolist()
    layers = []
    for item in items:
        number = number_in(re.sub(r"(?i)^\s*(layer|block)[_ ]?", "", str(item)))
        if number is None and "." in str(item):
            number = block_of(str(item).strip())
        if number is None or number % 1:
            raise InputError(f"its {key} is {value!r:.60}, which is not a block's number")
        layers.append(int(number))
    return tuple(layers)


def _scale(key: str, value: Any) -> float:
    number = number_in(np.ravel(value)[0]) if np.size(value) == 1 else None
    if number is None or not math.isfinite(number):
        raise InputError(f"its {key} is {value!r:.60}, which is not one number")
    return float(number)
