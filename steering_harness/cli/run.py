"""`steer-eval --model X --tasks Y`."""

import importlib.metadata
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from steering_harness.base.errors import InputError, RunFailed
from steering_harness.base.progress import notify
from steering_harness.evaluate import evaluate
from steering_harness.reports.run_tables import print_results
from steering_harness.reports.terminal import print_table
from steering_harness.results.axes import axis_text
from steering_harness.results.run_record import RunRecord
from steering_harness.summary.trial_counts import failures

if TYPE_CHECKING:
    from steering_harness.run.dry_run import DryRun


def main(version: bool = False, **options: Any) -> None:
    if version:
        print(importlib.metadata.version("steer-eval"))
    elif "tasks" not in options:
        raise InputError("name what to run with --tasks; `steer-eval ls` lists the choices")
    elif options.get("dry_run"):
        _print_dry_run(evaluate(**options))
    else:
        run = evaluate(**options).record
        report(run, run.judges)


def report(run: RunRecord, judges: Iterable[str]) -> None:
    """Print the tables and what these judges used, and fail if there is little to trust in them."""
    print_results(run)
    faults = []
    for name in judges:
        judge = run.judges[name]
        if judge.model is not None:
            notify(f"Judge {name}: {', '.join(f'{count} {what}' for what, count in judge.usage.items())}")
        if failed := judge.usage["failed"]:
            notify(f"Judge {name} left {failed} unscored, such as: {judge.first_failure!r}")
        if mostly_failed(judge.usage):
            faults.append(f"the judge {name} mostly failed")
    faults += failures(run.trial_counts)
    # A task may report no figure, as one that only saves states does.
    if run.conditions and not any(figure.n for figure in run.conditions):
        faults.append("no trial could be scored")
    if faults:
        raise RunFailed(f"{faults[0]}. The samples are saved, with the reasons")


def mostly_failed(usage: Mapping[str, int]) -> bool:
    return 2 * usage["failed"] > usage["queries"]


def _print_dry_run(plan: "DryRun") -> None:
    for task, example in plan["examples"].items():
        axes = [
            f"{axis}={axis_text(value)}" for axis, value in example["condition"].items() if value is not None
        ]
        print(f"{task} ({', '.join(axes)}), with steered tokens in ⟦brackets⟧:\n{example['prompt']}\n")
    print_table(
        ["task", "arm", "documents", "conditions", "trials", "judge calls"],
        [
            [
                *map(str, (arm["task"], arm["arm"], arm["documents"], arm["conditions"], arm["trials"])),
                ", ".join(f"{calls} {judge}" for judge, calls in arm["judge_calls"].items()),
            ]
            for arm in plan["arms"]
        ],
    )
    trials = sum(arm["trials"] for arm in plan["arms"])
    print(f"{trials} trials, and {plan['vector_texts']} texts to read for vectors.")
