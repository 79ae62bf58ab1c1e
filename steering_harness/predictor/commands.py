"""The Python entry points of `steer-eval predictor`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from steering_harness.base.errors import InputError
from steering_harness.base.folders import make_writable, write_whole
from steering_harness.base.options import DEFAULT_SEED, Places, ResultsOptions
from steering_harness.base.progress import notify
from steering_harness.base.schema import parse_options
from steering_harness.predictor.assessment import assess
from steering_harness.predictor.model import BASELINES, RECORD_FILE, Predictor
from steering_harness.predictor.sources import read_tables
from steering_harness.predictor.training import train_on
from steering_harness.reports.page import check_replaceable
from steering_harness.reports.predictor_report import predictor_page
from steering_harness.results.predictor_metrics import METRICS_FILE, PredictorMetrics
from steering_harness.results.store import json_line, report_name


class _DataOptions(ResultsOptions):
    judge: str | None = None
    method: str | None = None


class _TrainOptions(_DataOptions):
    layer: NonNegativeInt | None = None
    trials: Annotated[int, Field(gt=0, le=10_000)] = 20
    seed: NonNegativeInt = DEFAULT_SEED


def train_predictor(results: Places, output_path: str | Path, **options: Any) -> dict[str, Any]:
    """Train on results or the study's `.npz` files, save the predictor, and return its metrics."""
    settings = parse_options(_TrainOptions, {"results": results, "output_path": output_path, **options})
    table = read_tables(settings.results, settings.judge, settings.layer, settings.method)
    if settings.layer not in (None, table.schema.layer):
        raise InputError(f"--layer is {settings.layer}, but the features are for layer {table.schema.layer}")
    folder = _new_folder(Path(output_path).expanduser())
    predictor = train_on(table, settings.trials, settings.seed)
    predictor.save(folder)
    given = settings.model_dump(include={"judge", "method", "layer", "trials", "seed"}, exclude_defaults=True)
    words = [word for name, value in given.items() for word in (f"--{name}", str(value))]
    command = shlex.join(["steer-eval", "predictor", "train", "results", *words])
    return _written(assess(predictor, table).changed(command=command), folder, settings)


def evaluate_predictor(results: Places, predictor: str | Path, **options: Any) -> dict[str, Any]:
    """Test a saved predictor on those of the results' prompts that it has not met."""
    settings = parse_options(_DataOptions, {"results": results, **options})
    loaded = Predictor.load(Path(predictor).expanduser())
    table = read_tables(settings.results, settings.judge, loaded.record.features.layer, settings.method)
    folder = settings.output_path and _new_folder(settings.output_path)
    metrics = assess(loaded, table)
    return _written(metrics, folder, settings) if folder else metrics.as_saved()


def _new_folder(folder: Path) -> Path:
    for name in RECORD_FILE, METRICS_FILE, "model.json", *(f"{name}.json" for name in BASELINES):
        if (folder / name).exists():
            raise InputError(f"{folder} already holds {name}: choose another --output_path")
    check_replaceable(folder / report_name(Path(METRICS_FILE)))
    make_writable(folder, "the predictor's files")
    return folder


def _written(metrics: PredictorMetrics, folder: Path, options: _DataOptions) -> dict[str, Any]:
    saved = metrics.as_saved()
    write_whole(path := folder / METRICS_FILE, [json_line(saved, indent=1)])
    write_whole(folder / report_name(path), [predictor_page(metrics, options.cache)])
    notify(f"Wrote {path}, and {report_name(path)} beside it")
    return saved
