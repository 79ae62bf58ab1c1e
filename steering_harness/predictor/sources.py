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
from steering_harness.results.samples import Row, Sample
from steering_harness.results.store import read_samples, saved_results, understood
from steering_harness.summary.masks import is_left_out, masked_run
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
        runs = {} if released else saved_results([place])
        for path in released or runs:
            with understood(path), about(path):
                found = [read_study_table(path)] if released else _of_run(path, runs[path], judge, method)
                own = (table for table in found if method in (None, table.sources[0]["method"]))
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


def _of_run(path: Path, results: Row, judge: str | None, method: str | None) -> Iterator[FeatureTable]:
    saved = read_samples(path, results, only=results.get("feature_files", {}))
    for task, rows in masked_run(results, saved).items():
        config, by_setting = results["configs"][task], defaultdict(list)
        shown = {(source, own): name for name, (source, own) in results["judged_metrics"][task].items()}
        success = next(
            (name for (source, own), name in shown.items() if own == "success" and judge in (None, source)),
            None,
        )
        if success is None:
            raise InputError(f"task {task} has no labels under, success and over from {judge or 'any judge'}")
        suffix = success.removeprefix("success")
        for sample in rows:
            # Where the clean reply already shows the concept, there is nothing to search for.
            is_open = not is_left_out(sample, success)
            if sample.trace and is_open and method in (None, sample.axes["method"]):
                setting = sample.axes | {"strength": None, "method": None}
                by_setting[tuple(setting.items())].append(sample)
        labeller = results["judged_metrics"][task][success][0]
        for own in by_setting.values():
            schema = FeatureSchema.of_run(results["model"], own[0].axes, Features(**config["features"]))
            costs = UnitCosts(
                1 - (schema.layer + 1) / results["model"]["blocks"],
                results["run"]["seconds_per_watched_reply"],
                results["run"]["seconds_per_verdict"].get(labeller),
            )
            yield _table(own, schema, costs, _source(results, task, labeller, method), suffix)


def _source(results: Row, task: str, judge: str, method: str | None) -> Row:
    config = results["configs"][task]
    return {
        "task": task,
        "version": results["versions"][task],
        "documents": results["hashes"][task]["documents"],
        "limit": config["limit"],
        "judge": {"name": judge, **{key: results["judges"][judge][key] for key in ("hash", "model")}},
        "steering": digest(config["steering"] | dict.fromkeys(_NOT_LABELS), config["generation_kwargs"]),
        "strengths": config["steering"]["strength"],
        "generation": config["generation_kwargs"],
        "method": method,
        "mirror": read_a_mirror(results, [task]),
        "command": results["run"].get("command"),
    }


def _table(
    samples: Sequence[Sample], schema: FeatureSchema, costs: UnitCosts, source: Row, suffix: str
) -> FeatureTable:
    traces = [sample.trace for sample in samples if sample.trace]
    concepts = [sample.targets[0] if sample.targets else source["task"] for sample in samples]
    setting = digest(source["steering"], source["judge"])[:12]
    return FeatureTable(
        schema,
        costs,
        features_of(traces, schema.tokens, schema.layers),
        label=np.array([label_of(sample.scores, suffix) for sample in samples]),
        concept=np.array(concepts),
        prompt=np.array([digest(sample.question)[:16] for sample in samples]),
        series=np.array(
            [
                f"{setting} {s.axes['method']} {s.axes['norm_scale']} {s.repeat} {s.axes['strength'] > 0}"
                for s in samples
            ]
        ),
        strength=np.array([sample.axes["strength"] for sample in samples], dtype=np.float64),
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
        sources=[{**source, "methods": list(dict.fromkeys(sample.axes["method"] for sample in samples))}],
    )
