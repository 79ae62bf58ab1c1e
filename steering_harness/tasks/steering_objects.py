"""Gives a task's own tensors, operators and methods the identity under which results record them."""

from dataclasses import replace
from typing import Any

from steering_harness.base.errors import about
from steering_harness.base.schema import KeyPath
from steering_harness.files.definition import Definition
from steering_harness.files.yaml_values import keys_in
from steering_harness.vectors.given import as_vector_key

_STEERING_KEYS = "steering", "controls", "with_concept", "headline"


def with_objects_identified(definition: Definition) -> Definition:
    def identified(value: Any, path: KeyPath) -> Any:
        if keys_in(path)[-2:] == ["steering", "vector"] and isinstance(path[-1], str):
            with about(definition.place(*path)):
                value = as_vector_key(value)
        if isinstance(value, dict):
            return {key: identified(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [identified(each, (*path, index)) for index, each in enumerate(value)]
        return value

    own = {key: identified(definition.data[key], (key,)) for key in _STEERING_KEYS if key in definition.data}
    return replace(definition, data=definition.data | own)
