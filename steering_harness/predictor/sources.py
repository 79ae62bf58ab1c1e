"""Reads labelled features from runs of ours, and from the study's released files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from steering_harness.base.errors import InputError, about
from steering_harness.base.hashing import digest
from steering_harness.predictor.features import features_of
from steering_harness.predictor.schema import FeatureSchema
from steering_harness.predictor.study_files import read_study_table
from steering_harness.predictor.table import FeatureTable, UnitCosts, label_of
from steering_harness.reports.facts import read_a_mirror
from steering_harness.results.axes import Axes
from steering_harness.results.predictor_metrics import LabellingJudge, RunSource
from steering_harness.results.reading import checking, read_samples, saved_runs
from steering_harness.results.run_record import RunRecord
from steering_harness.results.samples import Sample
from steering_harness.tasks.schema.features import Features

_NOT_LABELS = "strength", "layer"


def read_tables(
    places: Sequence[Path], judge: str | None, layer: int | None, method: str | None
) -> FeatureTable:
    """`judge` gave the labels, if not the task's own. `layer` and `method` pick among a run's."""
    tables: dict[str, FeatureTable] = {}
    for place in places:
        released = (
            sorted(place.rglob("features__*.npz")) if place.is_dir() else [place] * (place.suffix == ".npz")
        )
        runs = {} if released else saved_runs([place])
        for path in released or runs:
            with about(path):
                found = [read_study_table(path)] if released else _of_run(path, runs[path], judge, method)
                own = (table for table in found if method in (None, table.sources[0].method))
                tables |= {f"{path} ({number})": table for number, table in enumerate(own, 1)}
    # With none at that layer, all are kept, so that the error names the difference.
    tables = {name: table for name, table in tables.items() if table.schema.layer == layer} or tables
    if not tables:
        which = f" for the method {method}" if method else ""
        raise InputError(
            f"these results hold no features{which}. Run a task with `features`, such as steerability_small"
        )
    (first_name, first), *others = tables.items()
    for name, table in others:
        with about(
            "features of different models or ways of steering cannot be mixed (--layer picks a layer)"
        ):
            first.schema.require_same(table.schema, first_name, name)
    return FeatureTable.joined(list(tables.values()))


def _of_run(path: Path, run: RunRecord, judge: str | None, method: str | None) -> Iterator[FeatureTable]:
    for task, saved in read_samples(path, run, only=run.feature_files).items():
        success, config = _success_metric(run, task, judge), run.task(task)
        labeller = run.judged_metrics[task][success].judge
        by_setting: dict[Axes, list[Sample]] = defaultdict(list)
        for sample in (each.as_counted() for each in saved if each.trace):
            # Where the clean reply already shows the concept, there is nothing to search for.
            if not sample.is_left_out(success) and method in (None, sample.axes.method):
                by_setting[sample.axes.without("strength", "method")].append(sample)
        for axes, samples in by_setting.items():
            with checking(f"the task {task}", config.features):
                features = Features.model_validate(config.features)
            schema = FeatureSchema.of_run(run.model, axes, config.steering or {}, features)
            costs = UnitCosts(
                1 - (schema.layer + 1) / run.model.blocks,
                run.run.seconds_per_watched_reply,
                run.run.seconds_per_verdict.get(labeller),
            )
            source = _source(run, task, labeller, method, samples)
            yield _table(samples, schema, costs, source, success.removeprefix("success"))


def _success_metric(run: RunRecord, task: str, judge: str | None) -> str:
    """The name under which that judge's `success` is reported, or the first such judge's."""
    for name, source in run.judged_metrics[task].items():
        if source.metric == "success" and judge in (None, source.judge):
            return name
    raise InputError(f"task {task} has no labels under, success and over from {judge or 'any judge'}")


def _source(
    run: RunRecord, task: str, judge: str, method: str | None, samples: Sequence[Sample]
) -> RunSource:
    config = run.task(task)
    steering = config.steering or {}
    return RunSource(
        task=task,
        version=run.versions[task],
        documents=run.hashes[task].documents,
        limit=config.limit,
        judge=LabellingJudge(name=judge, hash=run.judges[judge].hash, model=run.judges[judge].model),
        steering=digest(steering | dict.fromkeys(_NOT_LABELS), config.generation_kwargs),
        strengths=steering.get("strength", []),
        generation=config.generation_kwargs,
        method=method,
        mirror=read_a_mirror(run, [task]),
        command=run.run.command,
        methods=list(dict.fromkeys(sample.axes.method for sample in samples)),
    )


def _series(setting: str, sample: Sample) -> str:
    axes = sample.axes
    return f"{setting} {axes.method} {axes.get('norm_scale')} {sample.repeat} {axes.strength > 0}"


def _table(
    samples: Sequence[Sample], schema: FeatureSchema, costs: UnitCosts, source: RunSource, suffix: str
) -> FeatureTable:
    traces = [sample.trace for sample in samples if sample.trace]
    concepts = [sample.targets[0] if sample.targets else source.task for sample in samples]
    setting = digest(source.steering, source.judge.as_saved())[:12]
    return FeatureTable(
        schema,
        costs,
        features_of(traces, schema.tokens, schema.layers),
        label=np.array([label_of(sample.scores, suffix) for sample in samples]),
        concept=np.array(concepts),
        prompt=np.array([digest(sample.question)[:16] for sample in samples]),
        series=np.array([_series(setting, sample) for sample in samples]),
        strength=np.array([sample.axes.strength for sample in samples], dtype=np.float64),
        prompt_tokens=np.array([trace.prompt_tokens for trace in traces], dtype=np.float64),
        reply_tokens=np.array([trace.reply_tokens for trace in traces], dtype=np.float64),
        unseen=frozenset(
            concept
            for concept, sample in zip(concepts, samples, strict=True)
            if any(
                (key.strip().casefold(), str(value).strip().casefold()) == ("split", "unseen")
                for key, value in sample.doc.items()
            )
        ),
        sources=[source],
    )
