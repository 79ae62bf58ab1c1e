"""Class-balanced boosted trees, with their settings picked by a seeded random search."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from steering_harness.base.progress import Advance
from steering_harness.judges.protocol import OUTCOMES
from steering_harness.predictor.features import Matrix
from steering_harness.predictor.table import FeatureTable
from steering_harness.stats.classification import confusions, macro_f1

# The study's ranges, but also shallower trees and fewer columns, which suit small tables.
_CHOICES: dict[str, Sequence[float]] = {
    "max_depth": range(3, 10),
    "learning_rate": [0.02, 0.03, 0.05, 0.08],
    "min_child_weight": range(2, 13, 2),
    "subsample": [0.65, 0.75, 0.85, 0.95, 1.0],
    "colsample_bytree": [0.1, 0.2, 0.3, 0.5, 0.75, 1.0],
    "reg_alpha": [0, 0.01, 0.05, 0.1, 0.5, 1, 2],
    "reg_lambda": [1, 2, 5, 10, 20],
    "gamma": [0, 0.05, 0.1, 0.2, 0.4, 0.8],
    "max_delta_step": range(3),
}
_MOST_TREES, _PATIENCE = 749, 25
_BINS = 64
"""A quarter of XGBoost's default, which makes small tables several times quicker to fit."""


def fit(
    training: FeatureTable,
    validation: FeatureTable,
    names: Sequence[str],
    trials: int,
    seed: int,
    advance: Advance,
) -> tuple[xgboost.Booster, dict[str, Any]]:
    """On the columns named. Returns the trees with the best macro-F1 in validation, and their settings."""
    learnt = _balanced(training, names)
    watched = _balanced(validation, names, like=learnt)
    random, candidates = np.random.default_rng(seed), []
    for _ in range(trials):
        settings = {name: values[int(random.integers(len(values)))] for name, values in _CHOICES.items()}
        fixed = {
            "objective": "multi:softprob",
            "num_class": len(OUTCOMES),
            "max_bin": _BINS,
            "seed": seed % 2**31,
        }
        trees = xgboost.train(
            settings | fixed,
            learnt,
            _MOST_TREES,
            evals=[(watched, "validation")],
            verbose_eval=False,
            callbacks=[xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)],
        )
        counts = confusions(validation.label, trees.predict(watched).argmax(axis=1), len(OUTCOMES))
        score = float(macro_f1(counts.sum(axis=0)))
        candidates.append(
            (trees, settings | {"trees": trees.num_boosted_rounds(), "validation_macro_f1": score})
        )
        advance(1)
    return max(candidates, key=lambda candidate: candidate[1]["validation_macro_f1"])


def selected(features: Matrix, all_names: Sequence[str], names: Sequence[str]) -> Matrix:
    return (
        features if len(names) == len(all_names) else features[:, [all_names.index(name) for name in names]]
    )


def _balanced(
    table: FeatureTable, names: Sequence[str], like: xgboost.DMatrix | None = None
) -> xgboost.DMatrix:
    counts = np.bincount(table.label)
    return xgboost.QuantileDMatrix(
        selected(table.features, [column.name for column in table.schema.columns], names),
        table.label,
        weight=len(table) / (np.count_nonzero(counts) * counts[table.label]),
        feature_names=names,
        max_bin=_BINS,
        ref=like,
    )
