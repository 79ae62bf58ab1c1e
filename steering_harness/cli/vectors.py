"""`steer-eval vectors extract | show | convert`."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from steering_harness.errors import InputError, about
from steering_harness.files.schema import parse_options
from steering_harness.files.yaml_values import Place
from steering_harness.progress import notify
from steering_harness.results.table import print_table
from steering_harness.run.options import SteeringOptions
from steering_harness.steering.intervention import Vector, vector_fault
from steering_harness.steering.layers import layer_label
from steering_harness.tasks.conditions import layers_of
from steering_harness.tasks.overrides import Override
from steering_harness.vectors.files import VectorStore
from steering_harness.vectors.saved import Stack, by_layer, parts_of, vector_at
from steering_harness.vectors.writing import check_target, write_vectors

_MOST_ROWS_SHOWN = 130
_MOST_BLOCKS = 1000
_KEPT_ON_CONVERSION = "model", "model_hint", "revision", "recipe", "prompt_format", "seed"


def main(action: str, **arguments: Any) -> None:
    {"extract": _extract, "show": _show, "convert": _convert}[action](**arguments)  # type: ignore[operator]


def _extract(
    target: Path,
    model: str = "hf",
    positive: Sequence[str] = (),
    negative: Sequence[str] = (),
    field: Sequence[str] = (),
    **given: Any,
) -> None:
    from steering_harness.run.models import open_engine
    from steering_harness.run.provenance import publishable
    from steering_harness.run.standalone import Standalone

    if bool(positive) != bool(negative) or bool(positive) == ("vector" in given):
        raise InputError("give either --recipe, or texts with both --positive and --negative")
    options = parse_options(SteeringOptions, given)
    # As fields, the texts are never taken for templates.
    fields = {"positive": list(positive), "negative": list(negative)} if positive else {}
    recipe = [
        Override(f"steering.vector.{side}", f"{{{{{side}}}}}", Place(f"--{side}", Path())) for side in fields
    ]
    if not all("=" in each for each in field):
        raise InputError("--field expects NAME=TEXT")
    values: dict[str, Any] = dict(each.split("=", 1) for each in field) | fields
    standalone = Standalone(options, recipe, values)
    check_target(target)
    with open_engine(model, None, options) as engine:
        _, steering = standalone.on(engine)
    assert steering is not None
    assert standalone.steering is not None
    source, described = engine.source, standalone.steering.vector.model_dump(exclude_defaults=True)
    provenance = {
        "model": source.name,
        "model_hint": source.model_type,
        "revision": source.revision,
        "recipe": json.dumps(publishable(described | {"fields": values}), ensure_ascii=False),
        "prompt_format": described.get("prompt_format")
        or ("chat" if options.apply_chat_template else "plain"),
        "seed": str(options.run_seed),
    }
    _write(target, steering.vectors, provenance)


def _show(file: Path, vector_key: str | None = None) -> None:
    store = VectorStore(file)
    layout = store.layout
    steers = layer_label(layout.layers) if layout.layers else "not given by the file: use --layer"
    facts = {"kind": layout.name, "layers": steers, **store.metadata, **layout.settings}
    print_table(["", file.name], [[name, _printable(value)] for name, value in facts.items()])
    keys: Sequence[str | None] = layout.keys if layout.keys and vector_key is None else [vector_key]
    rows = [
        [
            _printable(key or ""),
            "" if part is None else str(part),
            str(len(vector)),
            f"{np.linalg.norm(vector):.4g}",
        ]
        for key in keys[:_MOST_ROWS_SHOWN]
        for part, vector in parts_of(store.get(key)).items()
    ]
    print_table(["key", "layer", "width", "norm"], rows[:_MOST_ROWS_SHOWN])
    if (count := max(len(keys), len(rows))) > _MOST_ROWS_SHOWN:
        print(f"The first {_MOST_ROWS_SHOWN} of {count} are shown.")


def _convert(
    file: Path, target: Path, vector_key: str | None = None, layer: str | None = None, **given: Any
) -> None:
    store = VectorStore(file)
    saved, layout = store.get(vector_key), store.layout
    if layer is None and not layout.layers:
        raise InputError(f"{file} does not say which layer to steer: give it with --layer")
    check_target(target)
    metadata = {key.removeprefix("controlvector."): str(value) for key, value in store.metadata.items()}
    provenance = {key: metadata[key] for key in _KEPT_ON_CONVERSION if key in metadata}
    provenance |= {key: str(value) for key, value in layout.settings.items()} | {"converted_from": file.name}
    block_count, width = _MOST_BLOCKS, None
    if given:
        from steering_harness.run.models import checkpoint_named

        source = checkpoint_named(
            given.pop("model", "hf"), parse_options(SteeringOptions, given).all_model_args()
        )
        block_count, width = source.block_count, source.width
        provenance["model_hint"] = source.model_type
    elif (
        isinstance(saved, Stack)
        or "%" in str(layer)
        or (layer == "all" and isinstance(saved, np.ndarray))
        or (isinstance(saved, Mapping) and min(saved) < 0)
    ):
        raise InputError("which blocks are meant depends on the model's depth: name it with --model")
    layers = layout.layers if layer is None else layers_of(layer, block_count, "--layer")
    with about(store.describe(vector_key)):
        if layer == "all" and not isinstance(saved, np.ndarray):
            layers = tuple(by_layer(saved, block_count))
        vectors = {each: vector_at(saved, each, block_count) for each in layers}
        for fault in filter(None, (vector_fault(vector, width) for vector in vectors.values())):
            raise InputError(fault)
    _write(target, vectors, provenance)


def _write(target: Path, vectors: Mapping[int, Vector], provenance: Mapping[str, str]) -> None:
    write_vectors(target, vectors, provenance)
    notify(f"Wrote {target}, for layer {layer_label(vectors)}")


def _printable(value: object) -> str:
    """A file's text must not drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value))[:300]
