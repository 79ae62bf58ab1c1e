"""`steer-eval --model X --tasks Y`."""

import importlib.metadata
from typing import Any

from steering_harness.errors import InputError
from steering_harness.evaluate import evaluate
from steering_harness.results.samples import axis_text
from steering_harness.results.table import print_results, print_table


def main(version: bool = False, **options: Any) -> None:
    if version:
        print(importlib.metadata.version("steer-eval"))
    elif "tasks" not in options:
        raise InputError("name what to run with --tasks; `steer-eval ls` lists the choices")
    elif options.get("dry_run"):
        _print_dry_run(evaluate(**options))
    else:
        results = evaluate(**options)
        print_results(results)
        if all(row["n"] == 0 for row in results["conditions"]):
            raise SystemExit("steer-eval: no trial could be scored; the samples give the reasons")


def _print_dry_run(plan: dict[str, Any]) -> None:
    for task, example in plan["examples"].items():
        axes = [
            f"{axis}={axis_text(value)}" for axis, value in example["condition"].items() if value is not None
        ]
        print(f"{task} ({', '.join(axes)}), with steered tokens in ⟦brackets⟧:\n{example['prompt']}\n")
    counts = "documents", "conditions", "trials"
    print_table(
        ["task", "arm", *counts, "judge calls"],
        [
            [
                *(str(arm[key]) for key in ("task", "arm", *counts)),
                ", ".join(f"{calls} {judge}" for judge, calls in arm["judge_calls"].items()),
            ]
            for arm in plan["arms"]
        ],
    )
    trials = sum(arm["trials"] for arm in plan["arms"])
    print(f"{trials} trials, and {plan['vector_texts']} texts to read for vectors.")
