"""The `features__METHOD__MODEL__L10.npz` files of "When is Your LLM Steerable?" (arXiv 2606.11599)."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import files_digest
from steering_harness.files.text import check_size, read_text
from steering_harness.predictor.schema import FeatureSchema
from steering_harness.predictor.table import OVER, UNDER, UNLABELLED, FeatureTable
from steering_harness.results.predictor_metrics import StudyFileSource
from steering_harness.results.reading import MAX_MEGABYTES
from steering_harness.tasks.schema.features import Features

_NAME = re.compile(r"features__(?P<method>.+?)__(?P<model>.+)__L(?P<layer>\d+)")
_ARRAYS = "X", "y", "concept_id", "sample_id", "alpha"
_OBSOLETE_COLUMNS = 16
"""Older files have these just before the last."""


def read_study_table(path: Path) -> FeatureTable:
    if not (name := _NAME.fullmatch(path.stem)):
        raise InputError("its name must say what it holds, as features__METHOD__MODEL__L10.npz does")
    features, labels, concepts, prompts, strengths = _arrays(path)
    meta, layer, usual = _beside(path, f"{path.stem}_meta.json"), int(name["layer"]), Features()
    schema = FeatureSchema(
        replay="study",
        model=name["model"],
        layer=layer,
        tokens=tuple(sorted({0, *meta.get("target_token_n_list", usual.tokens)})),
        layers=tuple(layer + offset for offset in sorted({0, *meta.get("k_list", usual.layers)})),
    )
    width = len(schema.columns)
    if features.shape[1] == width + _OBSOLETE_COLUMNS:
        features = np.delete(features, np.s_[width - 1 : -1], axis=1)
    if features.shape[1] != width:
        raise InputError(f"it has {features.shape[1]} columns, where its tokens and layers give {width}")
    length = _beside(path, f"judgments{path.stem.removeprefix('features')}.json").get("avg_response_tokens")
    return FeatureTable(
        schema,
        None,
        np.where(np.isfinite(features), features, np.nan).astype(np.float32),
        label=np.where((labels >= UNDER) & (labels <= OVER), labels, UNLABELLED).astype(np.int64),
        concept=concepts.astype(str),
        prompt=prompts.astype(str),
        series=np.full(len(labels), name["method"]),
        # Through text, 0.2 in float32 becomes 0.2 again.
        strength=strengths.astype(str).astype(np.float64),
        prompt_tokens=np.full(len(labels), np.nan),
        reply_tokens=np.full(len(labels), length if isinstance(length, int | float) else np.nan),
        unseen=_held_out_concepts(),
        sources=[StudyFileSource(file=path.name, documents=files_digest([path]), method=name["method"])],
    )


def _arrays(path: Path) -> list[Any]:
    check_size(path, MAX_MEGABYTES)
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = [file[key] for key in _ARRAYS]
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"expected the arrays {', '.join(_ARRAYS)}: {first_line(error)}") from error
    if (
        arrays[0].ndim != 2
        or not len(arrays[0])
        or any(each.shape != arrays[0].shape[:1] for each in arrays[1:])
    ):
        raise InputError(f"X must be a table, with one row for each entry of {', '.join(_ARRAYS[1:])}")
    return arrays


def _beside(path: Path, name: str) -> dict[str, Any]:
    if not (file := path.with_name(name)).exists():
        return {}
    try:
        return dict(json.loads(read_text(file, MAX_MEGABYTES)))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a JSON object: {first_line(error)}") from error


def _held_out_concepts() -> frozenset[str]:
    """The study's own ten from each level."""
    random = np.random.default_rng(42)
    levels = [[*range(40 * n, 40 * n + 40), *range(120 + 10 * n, 130 + 10 * n)] for n in range(3)]
    return frozenset(str(concept) for level in levels for concept in random.permutation(level)[40:])
