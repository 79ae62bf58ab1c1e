"""A run, from prepared tasks to results."""

from contextlib import ExitStack
from typing import Any

from steering_harness.results.results import Results
from steering_harness.results.store import RunFiles
from steering_harness.run.dry_run import DryRun, describe
from steering_harness.run.finishing import count_samples, record_of, saved
from steering_harness.run.manifest import manifest_of, own_aggregations
from steering_harness.run.model_work import ModelWork
from steering_harness.run.opening import open_engine
from steering_harness.run.options import Options
from steering_harness.run.planning import plan_run
from steering_harness.run.preparing import PreparedRun
from steering_harness.run.provenance import provenance_of
from steering_harness.run.sample_store import SampleStore
from steering_harness.run.selecting import narrowed, selections_of
from steering_harness.summary.summarising import summarise
from steering_harness.summary.trial_counts import notify_of_counts
from steering_harness.trials.interventions.example_writer import ExampleWriter


def run(model: Any, tokenizer: Any, prepared: PreparedRun, options: Options) -> Results | DryRun:
    judge_set, judged = prepared.judge_set, {each.task.name: each.metrics.judged for each in prepared.tasks}
    with ExitStack() as until_saved:
        with open_engine(model, tokenizer, options) as engine:
            plan, writer = plan_run(prepared, engine, options), ExampleWriter(engine, options.writer())
            if options.dry_run:
                return describe(plan, engine)
            judge_set.prepare()
            path, model_info = options.output_path, engine.info
            files = RunFiles(path, model_info.name, model_info.args.peft) if path else None
            store = until_saved.enter_context(SampleStore(files, plan.layout))

            # Weights load below this line, and only if the cache lacks something.
            work, selections = ModelWork(plan, engine, writer, store), []
            work.answer([arm for arm in plan.arms if not arm.select])
            if waiting := [arm for arm in plan.arms if arm.select]:
                store.judge(judge_set, judged)
                selections = selections_of(waiting, store.samples)
                work.answer([narrowed(arm, selections) for arm in waiting])

        # The weights are freed by now, since a judge may load its own.
        store.judge(judge_set, judged)
        count_samples(store, plan.analyses)
        manifest = manifest_of(plan, work.measured, selections, store.samples, judge_set)
        summary = summarise(manifest, store.samples, plan.analyses, own_aggregations(plan, manifest))
        provenance = provenance_of(work, store.samples, judge_set, options)
        record = saved(record_of(manifest, summary, provenance), store, options.cache)
    notify_of_counts(record.trial_counts)
    return Results(record, store.samples)
