"""A run, from checked tasks to results."""

from collections.abc import Sequence
from typing import Any

from steering_harness.progress import notify
from steering_harness.results.store import FORMAT_VERSION, Output
from steering_harness.run.dry_run import describe
from steering_harness.run.materials import Material
from steering_harness.run.models import open_engine
from steering_harness.run.options import Options
from steering_harness.run.plan import plan_task
from steering_harness.run.provenance import provenance
from steering_harness.run.scoring import score
from steering_harness.run.summary import Summary
from steering_harness.run.trials import expand_trials, run_trials
from steering_harness.tasks.selection import Selection


def run(
    model: Any, tokenizer: Any, selection: Selection, materials: Sequence[Material], options: Options
) -> dict[str, Any]:
    with open_engine(model, tokenizer, options) as engine:
        source = engine.source
        plans = [plan for material in materials for plan in plan_task(material, engine, options)]
        summary = Summary(selection, plans, source.block_count)
        if options.dry_run:
            return describe(plans, source.codec)
        output = options.output_path and Output(options.output_path, source.name, source.args.peft)

        # Weights load below this line, and only if the cache lacks something.
        trials = expand_trials(plans, engine)
        outcomes = run_trials(trials, engine)

    samples = score(outcomes, source.codec)
    results = {
        "format_version": FORMAT_VERSION,
        **summary.of(samples),
        **provenance(selection, materials, trials, engine, options),
    }
    rows = {task: [sample.row() for sample in own] for task, own in samples.items()}
    if output:
        notify(f"Wrote {output.write(results, rows)}")
    return results | {"samples": rows}
