"""Each feature that needs a model, on a small input and on ten times that, in Python and as a command.

Every side loads the model by name and has no cache. A peer is timed at its best batch size. As a script, it
also pays for its imports, which are timed once in a new process.
"""

import json
import logging
import tempfile
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import hooks
import lm_eval
import numpy as np
import torch
from common import (
    command_seconds,
    in_process,
    loaded,
    machine,
    matrix_limit,
    parser_for,
    print_header,
    print_row,
    python_seconds,
    ratio,
    shipped_rows,
    timed,
)
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.hf_steered import SteeredModel
from safetensors.numpy import load_file
from steering_vectors import train_steering_vector
from transformers import AutoConfig

from steering_harness import evaluate, search, train
from steering_harness.files.catalog import SHIPPED
from steering_harness.steering.layers import resolve_layers

STRENGTHS = [1.0, 2.0, 3.0, 4.0]
GRID = [step / 4 for step in range(1, 17)]
NEW_TOKENS = 24
ROWS = [row | {"label": row["rating"] - 1} for row in shipped_rows("tasks/causal/data/cheerfulness.jsonl")]
SCORED = {
    "multiple_choice": {
        "doc_to_text": "{{prompt}} {{reply}}\nHow cheerful is that, from A to E?",
        "doc_to_choice": list("ABCDE"),
        "doc_to_target": "label",
    },
    "loglikelihood": {"doc_to_text": "prompt", "doc_to_target": " {{reply}}"},
    "loglikelihood_rolling": {"doc_to_text": "", "doc_to_target": "{{prompt}} {{reply}}"},
}
IMPORTS = {
    "hook": "pass",
    "steering-vectors": "import steering_vectors",
    "lm-eval": "import lm_eval.evaluator, lm_eval.models.hf_steered",
}


@dataclass
class Job:
    size: str
    command: list
    call: Callable
    peer_name: str | None = None
    peer: Callable | None = None
    """Gives its seconds and its answers."""
    gap: Callable | None = None
    """Between the answers of `call` and of `peer`."""


def flags(options):
    joined = {key: ",".join(map(str, v)) if isinstance(v, list) else v for key, v in options.items()}
    return [
        word
        for key, value in joined.items()
        for word in ([f"--{key}"] if value is True else [f"--{key}", value])
    ]


def written(name, content):
    Path(name).write_text(json.dumps(content), encoding="utf-8")
    return name


def relative_gap(ours, theirs):
    return f"within {np.linalg.norm(np.subtract(ours, theirs)) / np.linalg.norm(theirs):.0e}"


def equal(checks):
    return f"{sum(checks)} of {len(checks)} equal"


class Features:
    """Works in the current folder."""

    def __init__(self, name, device):
        self.name, self.device = name, device
        self.config = AutoConfig.from_pretrained(name)
        (self.layer,) = resolve_layers("67%", self.config.num_hidden_layers)
        self.common = {"device": device, "no_cache": True}
        self.steering = {"vector": "vector.npy", "layer": self.layer, "strength": STRENGTHS}
        texts = [
            f"{row['prompt']} {end}"
            for row in ROWS[:8]
            for end in ("The ocean, the sea", "The list, the item")
        ]
        states = hooks.last_states(*loaded(name, device), texts, self.layer, 16).cpu()
        self.vector = 0.5 * (states[::2] - states[1::2]).mean(0)
        np.save("vector.npy", self.vector.numpy())

    def best(self, peer, batch_sizes):
        """`peer` takes a model, its tokenizer and a batch size."""
        runs = [timed(lambda size=size: peer(*loaded(self.name, self.device), size)) for size in batch_sizes]
        return min(runs, key=lambda run: run[0])

    def task(self, count, **keys):
        data = {
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": written("rows.json", ROWS[:count])}},
        }
        written("bench.yaml", task := {"task": "bench", **data, "test_split": "test", **keys})
        return task

    def run(self, size, options, *peer):
        options = {"tasks": "bench.yaml", **self.common, **options}
        command = ["--model", self.name, *flags(options)]
        return Job(size, command, lambda: evaluate(self.name, **options)["samples"]["bench"], *peer)

    def extraction(self, scale):
        words = [row["concept"] for row in shipped_rows("tasks/awareness/data/training.jsonl")[: 20 * scale]]
        pairs = [(f"The {word} filled me with joy", f"The {word} filled me with dread") for word in words]
        positive, negative = map(list, zip(*pairs, strict=True))
        recipe = written("recipe.yaml", {"vector": "bench", "positive": positive, "negative": negative})
        options = {"model": self.name, "recipe": recipe, "layer": self.layer, **self.common}
        target = Path("extracted.safetensors")
        command = ["vectors", "extract", target, *flags(options)]

        def call():
            in_process(*command)
            (vector,) = load_file(target).values()
            target.unlink()
            return vector

        def peer(model, tokenizer, size):
            found = train_steering_vector(model, tokenizer, pairs, layers=[self.layer], batch_size=size)
            return found.layer_activations[self.layer].cpu().numpy()

        return Job(
            f"{len(pairs)} pairs",
            command,
            call,
            "steering-vectors",
            partial(self.best, peer, (20, 100)),
            relative_gap,
        )

    def replies_by_hook(self, count, strengths):
        trials = [(row["prompt"], strength) for strength in strengths for row in ROWS[:count]]

        def peer(model, tokenizer, size):
            replies = []
            for start in range(0, len(trials), size):
                prompts, amounts = zip(*trials[start : start + size], strict=True)
                additions = torch.tensor(amounts)[:, None] * self.vector
                replies += hooks.steered_throughout(
                    model, tokenizer, prompts, additions, self.layer, NEW_TOKENS
                )
            return dict(zip(trials, replies, strict=True))

        return partial(self.best, peer, {min(size, len(trials)) for size in (40, 160)})

    def generating_task(self, count, judge):
        settings = {"max_gen_toks": NEW_TOKENS, "until": []}
        self.task(
            count, doc_to_text="prompt", prompt_format="auto", generation_kwargs=settings, judges=[judge]
        )

    def generate_until(self, scale):
        def gap(rows, theirs):
            return equal([theirs[row["question"], row["strength"]] == row["response"] for row in rows])

        self.generating_task(2 * scale, "coherence")
        return self.run(
            f"{8 * scale} trials", self.steering, "hook", self.replies_by_hook(2 * scale, STRENGTHS), gap
        )

    def scoring(self, output_type, scale):
        keys = {"output_type": output_type, **SCORED[output_type]}
        task = self.task(
            4 * scale, **keys, **{"target_delimiter": ""} if output_type == "loglikelihood" else {}
        )

        def peer(model, tokenizer, size):
            tasks, values = {"tasks": {"bench": ConfigurableTask(config=task)}, "groups": {}}, []
            for strength in STRENGTHS:
                entry = {"steering_vector": self.vector, "steering_coefficient": strength, "action": "add"}
                torch.save({f"layers.{self.layer}": entry}, "steering.pt")
                steered = SteeredModel(model, "steering.pt", tokenizer=tokenizer, batch_size=size)
                rows = lm_eval.evaluate(steered, tasks, bootstrap_iters=0)["samples"]["bench"]
                values += [np.ravel(each[0])[0] for row in rows for each in row["resps"]]
            return values

        def gap(rows, theirs):
            return relative_gap([value for row in rows for value in row["loglikelihoods"]], theirs)

        return self.run(
            f"{16 * scale} trials", self.steering, "lm-eval", partial(self.best, peer, (8, 32)), gap
        )

    def hidden_states(self, scale):
        self.task(
            8 * scale,
            output_type="hidden_states",
            doc_to_text="{{prompt}} {{reply}}",
            prompt_format="auto",
            analyses=["norms"],
        )
        texts, top = (
            [f"{row['prompt']} {row['reply']}" for row in ROWS[: 8 * scale]],
            self.config.num_hidden_layers - 1,
        )

        def peer(model, tokenizer, size):
            return hooks.last_states(model, tokenizer, texts, top, size)

        return self.run(f"{len(texts)} texts", {}, "hook", partial(self.best, peer, (8, 40)))

    def search(self, scale):
        rule = {"sea": {"patterns": "sea|ocean"}}
        written("judge.yaml", {"judge": "sea", "type": "pattern", "metrics": rule})
        self.generating_task(scale, "sea")
        options = {"tasks": "bench.yaml", **self.common, **self.steering, "strength": GRID}

        def gap(searches, theirs):
            tries = [(row["prompt"], each) for row in searches for each in row["tries"]]
            return equal([theirs[prompt, each["strength"]] == each["reply"] for prompt, each in tries])

        command, call = (
            ["search", "--model", self.name, *flags(options)],
            partial(search, self.name, **options),
        )
        return Job(
            f"{scale} × {len(GRID)} strengths", command, call, "hook", self.replies_by_hook(scale, GRID), gap
        )

    def training(self, scale):
        concepts = {"dataset_path": str(SHIPPED / "tasks/awareness/data/training.jsonl"), "text": "concept"}
        recipe = {
            "recipe": "bench",
            "prompt_format": "chat" if loaded(self.name, "cpu")[1].chat_template else "plain",
            "steering": {
                "vector": {"positive": "On {{concept}}.", "negative": ["On this."]},
                "layer": self.layer,
            },
            "concepts": concepts | {"limit": 10 * scale},
            "questions": ["Do you detect an injected thought?"],
            "examples": {
                "positive": {"count": 100 * scale, "replies": "Yes, {{concept}}."},
                "noise": {"count": 50 * scale, "inject": "noise", "replies": "No."},
            },
            "lora": {"rank": 64, "alpha": 128, "blocks": "above"},
            "epochs": 1,
            "batch_size": 50,
            "learning_rate": 8e-4,
        }
        options = {"recipe": written("training.yaml", recipe), **self.common}
        command = ["train", "--model", self.name, "-o", tempfile.mkdtemp(dir="."), *flags(options)]
        return Job(
            f"{150 * scale} examples",
            command,
            lambda: train(self.name, output_path=tempfile.mkdtemp(dir="."), **options),
        )

    def jobs(self):
        scoring = {kind: partial(self.scoring, kind) for kind in SCORED}
        first = {"extraction": self.extraction, "generate_until": self.generate_until}
        return (
            first
            | scoring
            | {"hidden_states": self.hidden_states, "search": self.search, "training": self.training}
        )

    @cache  # noqa: B019
    def import_seconds(self, peer_name):
        model = (
            f"from transformers import AutoModelForCausalLM, AutoTokenizer, {self.config.architectures[0]}"
        )
        return python_seconds("-c", f"{model}; {IMPORTS[peer_name]}")

    def report(self, name, job):
        with matrix_limit() as limit:
            seconds, ours = timed(job.call)
        command, against = command_seconds(*job.command), [""] * 5
        if job.peer:
            theirs, answers = job.peer()
            as_script = theirs + self.import_seconds(job.peer_name)
            agreement = job.gap(ours, answers) if job.gap else ""
            against = job.peer_name, theirs, ratio(theirs, seconds), ratio(as_script, command), agreement
        print_row(name, job.size, limit(), seconds, command, *against)

    def start_up(self):
        print_header("Start-up and cached reruns", "Command", "Seconds", "lm-eval's", "Ratio")
        ours = ["--model", self.name, "--tasks", "bench.yaml", "--device", self.device]
        theirs = [
            "--model_args",
            f"pretrained={self.name},dtype=float32",
            "--tasks",
            "bench.yaml",
            "--device",
            self.device,
        ]

        def report(label, own, other):
            seconds, peer = command_seconds(*own), other and python_seconds("-m", "lm_eval", *other)
            print_row(label, f"{seconds:.2f}", *([f"{peer:.2f}", ratio(peer, seconds)] if peer else ["", ""]))

        report("`--help`", ["--help"], ["--help"])
        report("`ls`", ["ls"], ["ls", "tasks"])
        for count in 8, 80:
            self.task(count, output_type="multiple_choice", **SCORED["multiple_choice"])
            for stage in "first run", "cached rerun":
                cached = [
                    *theirs,
                    "--batch_size",
                    8,
                    "--use_cache",
                    f"theirs{count}",
                    "--log_samples",
                    "-o",
                    "lm_eval",
                ]
                report(f"{count} questions, {stage}", [*ours, "--cache_dir", f"ours{count}"], cached)
        awareness = [
            "--model",
            self.name,
            "--tasks",
            "awareness_ood",
            "--set",
            "prompt_format=auto",
            "--cache_dir",
            "grid",
        ]
        for stage in "first run", "cached rerun":
            report(f"`awareness_ood`, {stage}", [*awareness, "--device", self.device], None)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--only", nargs="+", help="some features, or start_up")
    arguments = parser.parse_args()
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    name = str(Path(arguments.model).absolute()) if Path(arguments.model).is_dir() else arguments.model
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        features = Features(name, arguments.device)
        columns = (
            "Limit",
            "Python",
            "Command",
            "Peer",
            "Peer in Python",
            "Ratio in Python",
            "Ratio as commands",
        )
        print_header(
            f"{name}, {machine(arguments.device)}, in seconds", "Feature", "Input", *columns, "Answers"
        )
        for feature, job_of in features.jobs().items():
            if feature in (arguments.only or [feature]):
                # Imports and first calls are not what Python's columns time.
                job_of(1).call()
                for scale in 1, 10:
                    features.report(feature, job_of(scale))
                    Path("extracted.safetensors").unlink(missing_ok=True)
        if "start_up" in (arguments.only or ["start_up"]):
            features.start_up()


if __name__ == "__main__":
    main()
