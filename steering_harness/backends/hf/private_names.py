"""The one module that uses private names of transformers, and of the wrappers that are put on its models.

Any release may change them, so read this first when the range in pyproject.toml grows.
"""

from typing import Any


def attention_implementation(config: Any) -> str | None:
    name: str | None = config._attn_implementation
    return name


def set_attention_implementation(config: Any, name: str | None) -> None:
    """The model's public setter walks all of its modules, which is too slow for each forward."""
    config._attn_implementation = name


def supports_sdpa(model: Any) -> bool:
    return bool(model._supports_sdpa)


def execution_device(offloaded_module: Any) -> Any:
    return offloaded_module._hf_hook.execution_device


def uncompiled(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)
