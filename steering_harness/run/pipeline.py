"""A run, from checked tasks to results."""

from collections.abc import Sequence
from typing import Any

from steering_harness.progress import notify
from steering_harness.results.measure import Measure
from steering_harness.results.store import FORMAT_VERSION, Output
from steering_harness.results.subjects import subjects_of, summarise
from steering_harness.run.dry_run import describe
from steering_harness.run.layout import layout_of
from steering_harness.run.materials import Material
from steering_harness.run.models import open_engine
from steering_harness.run.options import Options
from steering_harness.run.panel import Panel
from steering_harness.run.plan import ArmPlan, plan_task
from steering_harness.run.provenance import provenance
from steering_harness.run.scoring import samples_of
from steering_harness.run.trials import expand_trials, run_trials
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
        plans = [plan for material in materials for plan in plan_task(material, engine, options)]
        layout = layout_of(selection, plans, source.block_count)
        if options.dry_run:
            return describe(plans, source.codec)
        panel.prepare()
        output = options.output_path and Output(options.output_path, source.name, source.args.peft)

        # Weights load below this line, and only if the cache lacks something.
        trials = expand_trials(plans, engine)
        samples = samples_of(run_trials(trials, engine), source.codec)

    judged = {material.task.name: material.metrics.judged for material in materials}
    panel.score(samples, judged)
    measures = {plan.material.task.name: _measures(plan, panel) for plan in plans}
    results = {
        "format_version": FORMAT_VERSION,
        **summarise(subjects_of(layout, measures), samples, judged),
        "verdicts": [],
        **layout,
        "judges": panel.records(),
        **provenance(trials, engine, options),
    }
    if output:
        notify(f"Wrote {output.write(results, samples)}")
    return results | {"samples": {task: [sample.row() for sample in own] for task, own in samples.items()}}


def _measures(plan: ArmPlan, panel: Panel) -> list[Measure]:
    metrics, aggregations = plan.material.metrics, plan.bridge.aggregations
    computed = [name for name in metrics.names if name not in metrics.judged]
    return panel.measures(metrics.judged) + [Measure(m, m, aggregation=aggregations.get(m)) for m in computed]
