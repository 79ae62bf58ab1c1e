"""How well a predictor and its baselines tell the three outcomes, and which features it leans on."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np

from steering_harness.base.errors import InputError
from steering_harness.judges.protocol import OUTCOMES
from steering_harness.predictor.comparison import compare_searches
from steering_harness.predictor.features import FAMILIES
from steering_harness.predictor.model import BASELINES, FORMAT_VERSION, Predictor
from steering_harness.predictor.table import SUCCESS, UNLABELLED, FeatureTable
from steering_harness.results.estimates import Interval, interval_of
from steering_harness.results.predictor_metrics import (
    ClassifierScore,
    FeatureImportance,
    FeatureSettings,
    KnownInterval,
    PredictorMetrics,
)
from steering_harness.stats.classification import confusions, macro_f1
from steering_harness.stats.crossed import CrossedBootstrap

_MODELS = "predictor", *BASELINES, "majority"


def assess(predictor: Predictor, table: FeatureTable) -> PredictorMetrics:
    record = predictor.record
    record.features.require_same(table.schema, "the predictor", "the data")
    tests = {
        name: table[rows & (table.label != UNLABELLED)] for name, rows in record.split.tests(table).items()
    }
    if not any(map(len, tests.values())):
        raise InputError(
            "nothing is left to test on: the predictor was fitted or chosen on all of these prompts"
        )
    figures = [row for name, test in tests.items() if len(test) for row in _figures(predictor, name, test)]
    scores: dict[str, dict[str, float | None]] = {model: dict.fromkeys(tests) for model in _MODELS}
    for figure in figures:
        scores[figure.model][figure.concepts] = figure.macro_f1.value
    chances = predictor.probabilities(table.features)[:, SUCCESS]
    return PredictorMetrics(
        format_version=FORMAT_VERSION,
        macro_f1=scores,
        classes=list(OUTCOMES),
        figures=figures,
        importance=_importance(predictor),
        search=compare_searches(table, chances, record) if np.isfinite(table.reply_tokens).all() else None,
        features=FeatureSettings(**record.features.model_dump()),
        settings=record.settings,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=record.seed,
        sources=table.sources,
    )


def _figures(predictor: Predictor, concepts: str, test: FeatureTable) -> Iterator[ClassifierScore]:
    resampled = CrossedBootstrap(test.concept.tolist(), test.prompt.tolist())
    predicted = {
        name: predictor.probabilities(test.features, name).argmax(axis=1) for name in predictor.trees
    }
    predicted["majority"] = np.full(len(test), predictor.record.majority_class)
    counts = {
        name: resampled.totals(confusions(test.label, own, len(OUTCOMES))) for name, own in predicted.items()
    }
    for name, own in counts.items():
        lead = resampled.estimate(macro_f1(counts["predictor"]) - macro_f1(own))
        yield ClassifierScore(
            model=name,
            concepts=concepts,
            macro_f1=KnownInterval(**interval_of(resampled.estimate(macro_f1(own)))),
            predictor_lead=None if name == "predictor" else Interval(**interval_of(lead)),
            confusion=own[0].astype(int).tolist(),
            n=len(test),
            n_concepts=len(set(test.concept)),
            n_prompts=len(set(test.prompt)),
        )


def _importance(predictor: Predictor) -> FeatureImportance:
    """A summary over tokens or layers counts under `all`."""
    gains: dict[str, Any] = predictor.trees["predictor"].get_score(importance_type="total_gain")
    total = sum(gains.values()) or 1.0
    shares: dict[str, Counter[str]] = {by: Counter() for by in ("token", "layer", "family", "measure")}
    for column in predictor.record.features.columns:
        family = FAMILIES[column.measure]
        spread = "none" if family == "condition" else "all"
        for by, group in zip(shares, (column.token, column.layer, family, column.measure), strict=True):
            shares[by][spread if group is None else str(group)] += gains.get(column.name, 0.0) / total
    return FeatureImportance.model_validate(shares)
