"""`steer-eval predictor train | eval`."""

from typing import Any

from steering_harness.predictor.commands import evaluate_predictor, train_predictor
from steering_harness.reports.predictor_tables import predictor_tables
from steering_harness.reports.terminal import print_table
from steering_harness.results.predictor_metrics import PredictorMetrics


def main(action: str, **options: Any) -> None:
    metrics = (train_predictor if action == "train" else evaluate_predictor)(**options)
    for table in predictor_tables(PredictorMetrics.model_validate(metrics)):
        print(table.title)
        print_table(table.header, table.rows)
