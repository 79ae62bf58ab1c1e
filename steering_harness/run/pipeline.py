"""A run, from checked tasks to results."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from steering_harness.analyses import states
from steering_harness.analyses.apply import analysed
from steering_harness.engine.engine import Engine
from steering_harness.progress import notify
from steering_harness.results.aggregations import perplexity
from steering_harness.results.measure import Measure
from steering_harness.results.samples import Sample
from steering_harness.results.store import FORMAT_VERSION, Output
from steering_harness.results.subjects import subjects_of, summarise
from steering_harness.run.adapter_checks import check_adapter_use, without_trained
from steering_harness.run.dry_run import describe
from steering_harness.run.layout import layout_of
from steering_harness.run.materials import Material
from steering_harness.run.models import open_engine
from steering_harness.run.options import Options
from steering_harness.run.panel import Panel
from steering_harness.run.plan import ArmPlan, Planner, Trial
from steering_harness.run.provenance import provenance
from steering_harness.run.scoring import sample_of
from steering_harness.run.trials import Outcome, expand_trials, run_trials
from steering_harness.tasks.metrics import PERPLEXITY
from steering_harness.tasks.selection import Selection


def run(
    model: Any,
    tokenizer: Any,
    selection: Selection,
    materials: Sequence[Material],
    panel: Panel,
    options: Options,
) -> dict[str, Any]:
    with open_engine(model, tokenizer, options) as engine:
        source = engine.source
        check_adapter_use(materials, source, options)
        materials = [without_trained(material, source) for material in materials]
        planner = Planner(engine, options)
        plans = [plan for material in materials for plan in planner.plan(material)]
        fitting = [
            plan for material in materials if material.fitting for plan in planner.plan(material.fitting)
        ]
        layout = layout_of(selection, plans, source.block_count)
        if options.dry_run:
            return describe(plans, fitting, source)
        panel.prepare()
        output = options.output_path and Output(options.output_path, source.name, source.args.peft)

        # Weights load below this line, and only if the cache lacks something.
        trials = expand_trials(plans, engine)
        samples = _samples(
            run_trials(trials, engine), expand_trials(fitting, engine), engine, options.run_seed
        )

    judged = {material.task.name: material.metrics.judged for material in materials}
    panel.score(samples, judged)
    plan_of = {plan.material.task.name: plan for plan in plans}
    measures = {task: _measures(plan, panel, samples[task]) for task, plan in plan_of.items()}
    results = {
        "format_version": FORMAT_VERSION,
        **summarise(subjects_of(layout, measures), samples, judged),
        "verdicts": [],
        **layout,
        "judges": panel.records(),
        **provenance(trials, samples, engine, options),
    }
    if output:
        notify(f"Wrote {output.write(results, samples)}")
    return results | {"samples": {task: [sample.row() for sample in own] for task, own in samples.items()}}


def _samples(
    outcomes: Sequence[Outcome], fitting: Sequence[Trial], engine: Engine, seed: int
) -> dict[str, list[Sample]]:
    by_task = defaultdict(list)
    for outcome in outcomes:
        by_task[outcome.trial.task].append(outcome)
    samples = {}
    for task, own in by_task.items():
        trials, answered = (
            [each.trial for each in own],
            [sample_of(each, engine.source.codec) for each in own],
        )
        samples[task] = list(analysed(trials, answered, [t for t in fitting if t.task == task], engine, seed))
    return samples


def _measures(plan: ArmPlan, panel: Panel, samples: Sequence[Sample]) -> list[Measure]:
    metrics = plan.material.metrics
    own = (
        {PERPLEXITY: Measure(PERPLEXITY, PERPLEXITY, aggregation=perplexity)}
        if PERPLEXITY in metrics.own
        else {}
    )
    measures = panel.measures(metrics.judged)
    for name in dict.fromkeys(
        name for sample in samples for name in sample.scores if name not in metrics.judged
    ):
        if plan.arm.spec.output_type == "hidden_states":
            measures.append(states.MEASURES[name])
        else:
            is_an_analysis = name not in metrics.names and not plan.bridge.gives(name)
            measures.append(
                own.get(name)
                or Measure(name, name, aggregation=plan.bridge.aggregation(name), is_scale=is_an_analysis)
            )
    return measures
