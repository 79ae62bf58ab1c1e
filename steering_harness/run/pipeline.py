"""A run, from checked tasks to results."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from steering_harness.analyses.kinds.decodability import Decoding
from steering_harness.analyses.task_analyses import analysed
from steering_harness.backends.hf.source import Checkpoint
from steering_harness.engine.engine import Engine
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.results.samples import Sample
from steering_harness.results.store import FORMAT_VERSION, RunFiles
from steering_harness.run.command import command_of
from steering_harness.run.dry_run import describe
from steering_harness.run.layout import layout_of
from steering_harness.run.opening import open_engine
from steering_harness.run.options import Options
from steering_harness.run.provenance import provenance
from steering_harness.run.saving import save_run
from steering_harness.run.selecting import check_candidates, narrowed, selections
from steering_harness.summary.summarising import summarise
from steering_harness.summary.trial_counts import notify_of_counts
from steering_harness.tasks.selection import TaskSet
from steering_harness.trials.adapter_checks import check_adapter_use, without_trained
from steering_harness.trials.answering import expand_trials, run_trials
from steering_harness.trials.interventions.example_writer import ExampleWriter
from steering_harness.trials.metric_specs import metric_specs_of
from steering_harness.trials.planning import ArmPlan, Planner, Trial
from steering_harness.trials.preparing import PreparedTask
from steering_harness.trials.samples import add_metrics, answered_sample


def run(
    model: Any,
    tokenizer: Any,
    task_set: TaskSet,
    prepared_tasks: Sequence[PreparedTask],
    judge_set: JudgeSet,
    options: Options,
) -> dict[str, Any]:
    judged = {prepared_task.task.name: prepared_task.metrics.judged for prepared_task in prepared_tasks}
    samples: dict[str, list[Sample]] = {}
    with ExitStack() as saving, ExitStack() as loaded:
        engine = loaded.enter_context(open_engine(model, tokenizer, options))
        source = engine.source
        check_adapter_use(prepared_tasks, source, options)
        prepared_tasks = [without_trained(prepared_task, source) for prepared_task in prepared_tasks]
        planner, writer = Planner(engine, options), ExampleWriter(engine, options)
        plans = [plan for prepared_task in prepared_tasks for plan in planner.plan(prepared_task)]
        fitting = [plan for each in prepared_tasks if each.fitting for plan in planner.plan(each.fitting)]
        decodings = [
            Decoding(p, engine)
            for p in plans
            if p.prepared_task.held_out_contrast and p.arm.name == "steered"
        ]
        check_candidates(plans)
        record = source.training_record
        layout = layout_of(task_set, plans, source.block_count, record.layer if record else None)
        if options.dry_run:
            return describe(plans, fitting, source)
        judge_set.prepare()
        output = options.output_path and RunFiles(options.output_path, source.name, source.args.peft)
        if output:
            saving.enter_context(output.keeping(samples, layout["configs"]))

        def save_samples() -> None:
            if output:
                output.write_samples(samples, layout["configs"])

        def judge() -> None:
            # A judge can take hours, and loading one can get the process killed.
            if any(judged.values()):
                save_samples()
            judge_set.score(samples, judged)

        # Weights load below this line, and only if the cache lacks something.
        waiting = [plan for plan in plans if plan.prepared_task.task.spec.select]
        plans = [plan for plan in plans if plan not in waiting]
        trials = _answer(plans, fitting, engine, writer, samples)
        choices = []
        if waiting:
            judge()
            choices = selections(waiting, samples)
            waiting = [narrowed(plan, choices) for plan in waiting]
            plans, trials = plans + waiting, trials + _answer(waiting, fitting, engine, writer, samples)
        probed = [row for decoding in decodings for row in decoding.figures(trials)]
        loaded.close()

        judge()
        save_samples()
        plan_of = {plan.prepared_task.task.name: plan for plan in plans}
        metric_specs = {
            task: metric_specs_of(plan, judge_set, samples[task]) for task, plan in plan_of.items()
        }
        results = {
            "format_version": FORMAT_VERSION,
            **summarise(layout, metric_specs, samples, judged, {"conditions": probed, "selections": choices}),
            **layout,
            "judges": judge_set.records(layout["configs"]),
            "writer": writer.description,
            **provenance(plans, trials, samples, engine, judge_set, options),
        }
        # No command can name a model that was passed in already loaded.
        if isinstance(source, Checkpoint):
            results["run"]["command"] = command_of(
                ["--model", source.name], options, judge_set, bool(writer.description)
            )
        if output:
            save_run(output, results, samples, options.cache)
    notify_of_counts(results)
    return results | {"samples": {task: [sample.row() for sample in own] for task, own in samples.items()}}


def _answer(
    plans: Sequence[ArmPlan],
    fitting: Sequence[ArmPlan],
    engine: Engine,
    writer: ExampleWriter,
    samples: dict[str, list[Sample]],
) -> list[Trial]:
    """Adds to `samples` before it scores or analyses, so that a fault there does not cost the replies."""
    trials, by_task = expand_trials(plans, engine, writer), defaultdict(list)
    for outcome in run_trials(trials, engine):
        by_task[outcome.trial.task].append(outcome)
    for task, own in by_task.items():
        samples[task] = [answered_sample(each, engine.source.codec) for each in own]
    for task, own in by_task.items():
        for sample, outcome in zip(samples[task], own, strict=True):
            add_metrics(sample, outcome)
    others = expand_trials(
        [plan for plan in fitting if plan.prepared_task.task.name in by_task], engine, writer
    )
    for task, own in by_task.items():
        asked, fitted = [each.trial for each in own], [trial for trial in others if trial.task == task]
        samples[task] = list(analysed(asked, samples[task], fitted, engine, plans[0].seed))
    return trials
