"""The block whose output another tool's name for a place in the model means."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError
from steering_harness.files.text import read_text

BLOCK_MODULE = re.compile(r"(?:\w+\.)*(?:layers|h|blocks)\.(\d+)")
HOOK_KEYS = (
    *("hook_name_out", "hook_point_out", "out_hook_point", "hf_hook_point_out"),  # A transcoder's output.
    *("hook_name", "hook_point", "hook_point_in", "hookpoint", "act_name"),
)

_RESIDUAL = re.compile(r"blocks\.(\d+)\.hook_resid_(post|pre)")
_RESIDUAL_FOLDERS = re.compile(
    r"(?:gemma-scope[^/]*-res\b.*/layer_|resid_post\w*[/_]layer_|/layers\.(?=\d+/[^/]+$))(\d+)"
)
_OTHER_FOLDERS = re.compile(
    r"gemma-scope[^/]*-(?:mlp|att|transcoders?)\b(?=.*/layer_\d)|gemma-scope[^/]*/.*\bembedding(?=/)"
    r"|\b(?:mlp_out|attn_out|transcoder)\w*(?=[/_]layer_\d)"
    r"|(?<=/)(?:(?:layers|h)\.\d+\.[\w.]+|embed_tokens)(?=/[^/]+$)"
)


def block_of(hook: str) -> int:
    """`hook` is named as in TransformerLens, or is a module of a transformers model."""
    if match := BLOCK_MODULE.fullmatch(hook.removesuffix(".output")):
        return int(match[1])
    if match := _RESIDUAL.fullmatch(hook):
        return block_before(int(match[1]) + (match[2] == "post"))
    raise elsewhere(hook)


def block_before(block: int) -> int:
    if block < 1:
        raise InputError("it belongs to the embedding, but only a block's output is steered")
    return block - 1


def autoencoder_block(weights: Path) -> int | None:
    """From the SAE's configuration, or else from its folders' names, which is all that some have."""
    # Llama Scope keeps its weights one folder below.
    for file in (
        *map(weights.with_name, ("cfg.json", "config.json")),
        weights.parent.parent / "hyperparams.json",
    ):
        if hook := _hook_in(json_object(file)):
            return block_of(hook)
    if match := _OTHER_FOLDERS.search(weights.as_posix()):
        raise elsewhere(match[0])
    match = _RESIDUAL_FOLDERS.search(weights.as_posix())
    return int(match[1]) if match else None


def json_object(file: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    text = read_text(file, 10) if file.exists() else "{}"
    try:
        return dict(json.loads(text))
    except (TypeError, ValueError) as error:
        raise InputError(f"{file} is not a JSON object") from error


def _hook_in(config: Mapping[str, Any]) -> str | None:
    if isinstance(nested := config.get("metadata"), dict):
        config = {**nested, **{key: value for key, value in config.items() if value is not None}}
    hook = next((str(config[key]) for key in HOOK_KEYS if config.get(key)), None)
    # The earliest configurations leave the layer for their loader to fill in.
    return hook and hook.replace("{layer}", str(config.get("hook_point_layer", config.get("hook_layer"))))


def elsewhere(place: str) -> InputError:
    return InputError(f"it belongs to {place}, but only a block's output is steered")
