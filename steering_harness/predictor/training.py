"""From a table of labelled features to a predictor."""

import numpy as np

from steering_harness.base.errors import InputError
from steering_harness.base.progress import notify, progress_bar
from steering_harness.judges.protocol import OUTCOMES
from steering_harness.predictor.comparison import recommended_setting
from steering_harness.predictor.fitting import fit
from steering_harness.predictor.model import BASELINES, Predictor, PredictorRecord, TrainingGrid
from steering_harness.predictor.split import DataSplit
from steering_harness.predictor.table import SUCCESS, UNLABELLED, FeatureTable
from steering_harness.results.predictor_metrics import RunSource


def train_on(table: FeatureTable, trials: int, seed: int) -> Predictor:
    split, is_labelled = DataSplit.of(table, seed), table.label != UNLABELLED
    training, validation = (table[rows(table) & is_labelled] for rows in (split.training, split.validation))
    if not len(training) or not len(validation):
        raise InputError("too few trials have labels to leave some for both training and validation")
    counts = np.bincount(training.label, minlength=len(OUTCOMES))
    for outcome in np.array(OUTCOMES)[counts == 0]:
        notify(f"Note: no training trial is labelled {outcome}, so the predictor will never say so")
    columns = [column.name for column in table.schema.columns]
    with progress_bar("Fitting", trials * (1 + len(BASELINES))) as advance:
        fitted = {
            name: fit(training, validation, own, trials, seed, advance)
            for name, own in {"predictor": columns, **BASELINES}.items()
        }
    source = table.sources[-1]
    record = PredictorRecord(
        features=table.schema,
        columns=columns,
        origin=TrainingGrid.model_validate(source, from_attributes=True)
        if isinstance(source, RunSource)
        else None,
        split=split,
        majority_class=counts.argmax().item(),
        settings={name: settings for name, (_, settings) in fitted.items()},
        seed=seed,
    )
    predictor = Predictor(record, {name: trees for name, (trees, _) in fitted.items()})
    record.search = recommended_setting(validation, predictor.probabilities(validation.features)[:, SUCCESS])
    return predictor
