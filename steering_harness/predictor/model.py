"""A trained predictor with its baselines, and the folder that holds them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xgboost
from pydantic import BaseModel, TypeAdapter, ValidationError

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.folders import write_whole
from steering_harness.files.text import read_text
from steering_harness.predictor.features import Matrix
from steering_harness.predictor.fitting import selected
from steering_harness.predictor.schema import FeatureSchema
from steering_harness.predictor.split import DataSplit
from steering_harness.results.reading import read_versioned

FORMAT_VERSION = 1
RECORD_FILE = "schema.json"
BASELINES = {"strength_only": ["strength"], "condition_only": ["vector_norm", "strength"]}
_FILES = {"predictor": "model.json", **{name: f"{name}.json" for name in BASELINES}}
_MAX_MEGABYTES = 1000


class SearchSetting(BaseModel):
    share_of_grid: float = 1.0
    """K over the number of strengths, so that it carries over to another grid."""
    threshold: float = 0.0

    def top_k(self, grid_size: int) -> int:
        return max(1, round(self.share_of_grid * grid_size))


class TrainingGrid(BaseModel):
    """The grid that was trained on, which a search takes unless it is given another."""

    task: str
    strengths: list[float] | dict[str, Any]
    generation: dict[str, Any]
    methods: list[str | None]


class PredictorRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    features: FeatureSchema
    columns: list[str]
    origin: TrainingGrid | None
    """None for the study's files."""
    split: DataSplit
    majority_class: Literal[0, 1, 2]
    settings: dict[str, dict[str, Any]]
    search: SearchSetting = SearchSetting()
    seed: int


@dataclass(frozen=True)
class Predictor:
    record: PredictorRecord
    trees: dict[str, xgboost.Booster]
    """The predictor's, and each baseline's."""

    def probabilities(self, features: Matrix, name: str = "predictor") -> Matrix:
        """[trials, 3], for under, success and over, as if the three were equally common."""
        own = selected(features, self.record.columns, BASELINES.get(name, self.record.columns))
        return np.asarray(self.trees[name].inplace_predict(own))

    def save(self, folder: Path) -> None:
        """The record comes last, so that where it exists the trees do too."""
        for name, trees in self.trees.items():
            write_whole(folder / _FILES[name], [bytes(trees.save_raw("json"))])
        write_whole(folder / RECORD_FILE, [self.record.model_dump_json(indent=2).encode()])

    @staticmethod
    def load(path: Path) -> "Predictor":
        folder = path.parent if path.is_file() else path
        if not (folder / RECORD_FILE).is_file():
            raise InputError(f"{folder} holds no predictor: it has no {RECORD_FILE}")
        try:
            record = PredictorRecord.model_validate(
                read_versioned(folder / RECORD_FILE, "predictor", FORMAT_VERSION)
            )
            trees = {name: _trees(folder / file) for name, file in _FILES.items()}
        except (ValidationError, xgboost.core.XGBoostError) as error:
            raise InputError(f"the predictor in {folder} is damaged: {first_line(error)}") from error
        columns = [column.name for column in record.features.columns]
        if record.columns != columns or any(
            own.feature_names != BASELINES.get(n, columns) for n, own in trees.items()
        ):
            raise InputError(f"the predictor in {folder} has other features than its {RECORD_FILE} describes")
        return Predictor(record, trees)


def _trees(path: Path) -> xgboost.Booster:
    # XGBoost ends the whole process on some text that is no JSON.
    text = read_text(path, _MAX_MEGABYTES)
    TypeAdapter(dict[Literal["learner", "version"], Any]).validate_json(text)
    return xgboost.Booster(model_file=bytearray(text, "utf-8"))
