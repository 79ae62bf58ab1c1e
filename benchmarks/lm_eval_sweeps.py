"""Strength sweeps on lm-eval's own tasks, against its `steered` model, and one clean run against `hf`.

Both sides start from a loaded model, with no cache. lm-eval costs the same at every strength, so it runs one
strength at each batch size, and its sweep is its fastest time multiplied by the number of strengths.
"""

import logging
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from common import loaded, machine, matrix_limit, parser_for, print_header, print_row, ratio, timed
from lm_eval import evaluator
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.hf_steered import SteeredModel
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from lm_eval.tasks._yaml_loader import load_yaml

from steering_harness import evaluate
from steering_harness.backends.hf import hardware
from steering_harness.steering.layers import resolve_layers
from steering_harness.tasks.lm_eval.index import lm_eval_root

STRENGTHS = [float(strength) for strength in range(1, 13)]
SUBJECTS = ["mmlu_anatomy", "mmlu_college_physics", "mmlu_world_religions"]
CASES = {
    "mmlu": {"tasks": SUBJECTS, "limit": 20, "shots": 0, "batch_sizes": (1, 4, 8, 16, 32)},
    "mmlu_5_shot": {"tasks": SUBJECTS, "limit": 10, "shots": 5, "batch_sizes": (1, 2, 4, 8)},
    "wikitext": {"tasks": ["wikitext"], "limit": 2, "shots": 0, "batch_sizes": (1, 2, 4), "max_length": 512},
}


def lm_eval_tasks(index, case):
    tasks = {}
    for name in case["tasks"]:
        config = load_yaml(index[name].yaml_path) | {"num_fewshot": case["shots"], "training_split": None}
        if root := os.environ.get("STEER_EVAL_DATASET_ROOT"):
            config["dataset_path"] = str(Path(root, config["dataset_path"]))
        tasks[name] = ConfigurableTask(config=config)
    return {"tasks": tasks, "groups": {}}


class Bench:
    def __init__(self, name, device, folder):
        self.model, self.tokenizer = loaded(name, device)
        (self.layer,) = resolve_layers("75%", self.model.config.num_hidden_layers)
        self.vector = torch.randn(self.model.config.hidden_size, generator=torch.Generator().manual_seed(0))
        self.folder = folder
        folders = [lm_eval_root() / "mmlu/default", lm_eval_root() / "wikitext"]
        self.index = TaskManager(include_defaults=False, include_path=folders).task_index

    def steering_file(self, strength):
        entry = {"steering_vector": self.vector, "steering_coefficient": strength, "action": "add"}
        torch.save({f"layers.{self.layer}": entry}, path := self.folder / f"{strength}.pt")
        return str(path)

    def theirs(self, case, tasks, strength, batch_size):
        options = {
            "tokenizer": self.tokenizer,
            "batch_size": batch_size,
            "max_length": case.get("max_length"),
        }
        if strength:
            model = SteeredModel(self.model, self.steering_file(strength), **options)
        else:
            model = HFLM(self.model, **options)
        samples = evaluator.evaluate(model, tasks, limit=case["limit"], bootstrap_iters=0)["samples"]
        return [
            np.ravel(each[0])[0] for name in case["tasks"] for row in samples[name] for each in row["resps"]
        ]

    def ours(self, case, strengths):
        options = {"limit": case["limit"], "num_fewshot": case["shots"], "no_cache": True}
        options |= {"vector": self.steering_file(1.0), "strength": strengths} if strengths else {}
        options |= {"model_args": {"max_length": case.get("max_length")}}
        samples = evaluate(self.model, case["tasks"], tokenizer=self.tokenizer, **options)["samples"]
        by_strength = {}
        for row in (row for name in case["tasks"] for row in samples[name]):
            by_strength.setdefault(row["strength"], []).extend(row["loglikelihoods"])
        return by_strength

    def compare(self, name, case):
        loading, tasks = timed(lm_eval_tasks, self.index, case)
        runs = {
            (strength, size): timed(self.theirs, case, tasks, strength, size)
            for strength, size in zip(STRENGTHS[::-2], case["batch_sizes"], strict=False)
        }
        (_, size), (fastest, _) = min(runs.items(), key=lambda run: run[1][0])
        seconds, clean = timed(self.theirs, case, tasks, 0, size)
        baselines = {"sweep": fastest * len(STRENGTHS), "clean": seconds}
        expected = {strength: values for (strength, _), (_, values) in runs.items()} | {0: clean}

        def report(label, baseline, strengths):
            with matrix_limit() as limit:
                seconds, found = timed(self.ours, case, strengths)
            gap = max(np.abs(np.divide(found[s], expected[s]) - 1).max() for s in set(found) & set(expected))
            theirs = baselines[baseline] + loading
            print_row(
                f"{name}, {label}", theirs, size, seconds, limit(), ratio(theirs, seconds), f"{gap:.0e}"
            )

        report(f"{len(STRENGTHS)} strengths", "sweep", STRENGTHS)
        report("clean", "clean", None)
        if hardware.prefers_onednn() and self.model.device.type == "cpu":
            with mock.patch.object(hardware, "prefers_onednn", return_value=False):
                report(f"{len(STRENGTHS)} strengths, without oneDNN", "sweep", STRENGTHS)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    arguments = parser.parse_args()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.model, arguments.device, Path(folder))
        # Imports and first calls are not what is being timed.
        warm_up = CASES["mmlu"] | {"limit": 1}
        bench.theirs(warm_up, lm_eval_tasks(bench.index, warm_up), 1.0, 1)
        bench.ours(warm_up, [1.0])
        columns = "lm-eval, s", "Its batch size", "`evaluate`, s", "Limit, s", "Ratio", "Largest relative gap"
        print_header(f"{arguments.model}, {machine(arguments.device)}", "Work", *columns)
        for name in arguments.cases:
            bench.compare(name, CASES[name])


if __name__ == "__main__":
    main()
