"""`steer-eval vectors extract | show | convert`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify
from steering_harness.base.schema import parse_options, unrepeated
from steering_harness.files.documents import Datasets
from steering_harness.files.publishing import without_secrets
from steering_harness.files.yaml_values import Place
from steering_harness.reports.terminal import print_table
from steering_harness.run.options import SteeringOptions
from steering_harness.steering.intervention import Vector
from steering_harness.steering.layers import layer_label
from steering_harness.tasks.overrides import Override
from steering_harness.tasks.schema.steering import Recipe
from steering_harness.vectors.conversion import chosen_vectors, kept_provenance
from steering_harness.vectors.files import VectorStore
from steering_harness.vectors.saved import parts_of
from steering_harness.vectors.writing import check_target, write_vectors

_MOST_ROWS_SHOWN = 130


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
    from steering_harness.run.opening import open_engine
    from steering_harness.run.publishable import publishable
    from steering_harness.trials.interventions.taskless import TasklessSteering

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
    values: dict[str, Any] = unrepeated((each.partition("=")[::2] for each in field), "--field")
    values |= fields
    for key in options.assignments():
        if not key.startswith("steering.vector."):
            raise InputError(f"--set {key}: only the recipe's keys, under steering.vector, shape the vector")
    taskless = TasklessSteering(
        [*recipe, *options.overrides()],
        options.catalog(),
        Datasets(options.dataset_root, options.dataset),
        options.run_seed,
        options.writer(),
        values,
    )
    if taskless.steering is None or not isinstance(taskless.steering.vector, Recipe):
        raise InputError("--recipe takes a recipe; `vectors convert` takes a vector file")
    check_target(target)
    with open_engine(model, None, options) as engine:
        _, steering = taskless.on(engine)
    assert steering is not None
    info, described = engine.info, taskless.steering.vector.model_dump(exclude_defaults=True)
    provenance = {
        "model": info.name,
        "model_hint": info.model_type,
        "revision": info.revision,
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
    facts = {"kind": layout.name, "layers": steers, **without_secrets(store.metadata), **layout.settings}
    print_table(["", file.name], [[name, str(value)[:300]] for name, value in facts.items()])
    if layout.needs_number and vector_key is None:
        return
    keys: Sequence[str | None] = layout.keys if layout.keys and vector_key is None else [vector_key]
    rows = [
        [
            (key or "")[:300],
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
    store, info = VectorStore(file), None
    check_target(target)
    if given:
        from steering_harness.backends import open_backend

        model = given.pop("model", "hf")
        info = open_backend(model, parse_options(SteeringOptions, given).all_model_args()).info
    shape = (info.block_count, info.width) if info else (None, None)
    vectors = chosen_vectors(store, vector_key, layer, *shape)
    provenance = kept_provenance(store) | ({"model_hint": info.model_type} if info else {})
    _write(target, vectors, provenance)


def _write(target: Path, vectors: Mapping[int, Vector], provenance: Mapping[str, str]) -> None:
    write_vectors(target, vectors, provenance)
    notify(f"Wrote {target}, for layer {layer_label(vectors)}")
