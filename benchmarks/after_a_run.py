"""What follows generation, at two sizes: judges that need a model, statistics, pages and comparison.

The inputs are copies of one real run, with replies of random words. Opening a page needs Chromium on PATH.
"""

import json
import random
import shutil
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
import transformers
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
    timed,
)
from hooks import steered_throughout
from playwright.sync_api import sync_playwright
from scipy import stats

from steering_harness import evaluate
from steering_harness.files.catalog import SHIPPED, Catalog
from steering_harness.files.templates import render_quoted
from steering_harness.stats.paired import RESAMPLES, paired_difference

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TASK = "awareness_concrete"


class Copies:
    """Of a run of 10 documents, each at 4 strengths and unsteered."""

    def __init__(self, model, device, folder):
        changes = {"prompt_format": "auto", "controls": ["clean"]}
        options = {"limit": 10, "device": device, "output_path": folder / "real", "set": changes}
        self.rows = evaluate(model, TASK, cache_dir=folder / "cache", **options)["samples"][TASK]
        self.results, self.folder = json.loads(next(folder.rglob("results_*.json")).read_text()), folder
        self.words = " ".join(row["response"] for row in self.rows).split()

    def run_of(self, count):
        """Its folder and its rows. Replies have 20 to 60 words."""
        generator, rows, folder = random.Random(0), [], Path(tempfile.mkdtemp(dir=self.folder))
        for number, row in enumerate(islice(cycle(self.rows), count)):
            copy = number // len(self.rows)
            reply = " ".join(generator.choices(self.words, k=generator.randint(20, 60)))
            names = {key: f"{row[key]}-{copy}" for key in ("trial", "cluster")}
            rows.append(
                row | names | {"doc_id": row["doc_id"] + 1000 * copy, "response": reply, "answer": reply}
            )
        (folder / self.results["sample_files"][TASK]).write_text(
            "".join(f"{json.dumps(row)}\n" for row in rows)
        )
        self.results["n-samples"][TASK]["rows"] = len(rows)
        (folder / "results_copies.json").write_text(json.dumps(self.results))
        return folder, rows

    def runs(self, count):
        generator, folder = random.Random(0), Path(tempfile.mkdtemp(dir=self.folder))
        results = json.loads(self.published.read_text())
        for number in range(count):
            results["model"]["name"], rate = f"owner/model-{number}", generator.uniform(0.1, 0.9)
            for row in results["conditions"]:
                if row["metric"] == "detected":
                    row.update(value=rate, ci_low=rate - 0.08, ci_high=rate + 0.08)
            (folder / f"results_{number}.json").write_text(json.dumps(results, indent=2))
        return folder

    @property
    def published(self):
        files = sorted((SHIPPED / "leaderboards/results").rglob("results_*.json"))
        return next(path for path in files if "awareness_ood" in json.loads(path.read_text())["results"])


def by_pipeline(device, rows, batch_size):
    name = Catalog().get("judge", "sentiment").get("model")
    classify = transformers.pipeline("text-classification", name, device=device)
    return classify(sorted((row["response"] for row in rows), key=len), batch_size=batch_size)


def by_generation(name, device, rows, batch_size):
    """One token for each reply, after the same rubric."""
    (model, tokenizer), judge = loaded(name, device), Catalog().get("judge", "refusal_llm")
    question = f"\n\n{judge.get('verdict', 'refuses', 'ask')}\nAnswer with only one of these: yes, no."
    asked = [render_quoted(judge.get("rubric"), row | {"reply": row["response"]}) + question for row in rows]
    for start in range(0, len(asked), batch_size):
        own = sorted(asked, key=len)[start : start + batch_size]
        steered_throughout(model, tokenizer, own, torch.zeros(len(own), 1), 0, 1)


def opening_seconds(path, *ready):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, started = browser.new_page(offline=True), time.perf_counter()
        page.goto(path.as_uri())
        for selector in ready:
            page.wait_for_selector(selector, state="attached")
        return time.perf_counter() - started


def judges(copies, name, device):
    columns = "Limit", "Python", "Command", "Peer", "Peer in Python", "Ratio in Python", "Ratio as commands"
    print_header("`steer-eval judge`, in seconds", "Judge", "Replies", *columns)
    imports = python_seconds("-c", "from transformers import AutoTokenizer, LlamaForCausalLM, pipeline")
    cases = [
        ("sentiment", (100, 1000), [], "pipeline", partial(by_pipeline, device), (16, 64)),
        (
            "refusal_llm",
            (20, 200),
            ["--judge_model", name],
            "generate",
            partial(by_generation, name, device),
            (16,),
        ),
    ]
    for judge, sizes, more, peer_name, peer, batch_sizes in cases:
        options = "--judge", judge, *more, "--device", device, "--no_cache", "-o", copies.folder / "judged"
        # Imports and first calls are not what Python's columns time.
        in_process("judge", copies.run_of(10)[0], *options)
        for size in sizes:
            folder, rows = copies.run_of(size)
            command = "judge", folder, *options
            with matrix_limit() as limit:
                seconds, _ = timed(in_process, *command)
            whole, theirs = command_seconds(*command), min(timed(peer, rows, each)[0] for each in batch_sizes)
            print_row(
                f"`{judge}`",
                len(rows),
                limit(),
                seconds,
                whole,
                peer_name,
                theirs,
                ratio(theirs, seconds),
                ratio(theirs + imports, whole),
            )


def statistics():
    print_header(
        "A paired difference with its bootstrap interval", "Scores", "Pairs", "Seconds", "SciPy's", "Ratio"
    )
    generator = np.random.default_rng(0)
    for kind, draw in (
        ("0 or 1", partial(generator.integers, -1, 2)),
        ("continuous", generator.standard_normal),
    ):
        for size in 1000, 10_000:
            changes = draw(size).astype(float)
            ours, _ = timed(paired_difference, changes.tolist(), range(size), kind == "0 or 1")
            options = {"n_resamples": RESAMPLES, "method": "percentile"}
            theirs = min(timed(stats.bootstrap, [changes], np.mean, batch=b, **options)[0] for b in (20, 500))
            print_row(kind, f"{size:,}", f"{ours:.3f}", f"{theirs:.3f}", ratio(theirs, ours))


def pages(copies):
    print_header("Saved results, in seconds", "Command", "Input", "Python", "Command", "Open in Chromium")
    cache = "--cache_dir", copies.folder / "cache"

    def report(size, command, *page):
        times = timed(in_process, *command)[0], command_seconds(*command)
        print_row(f"`{command[0]}`", size, *times, opening_seconds(*page) if page else "")

    for count in 10_000, 100_000:
        folder, size = copies.run_of(count)[0], f"{count:,} samples"
        report(
            size, ["judge", folder, "--judge", "refusal_keywords", "-o", folder.with_suffix(".out"), *cache]
        )
        report(size, ["report", folder, *cache], folder / "report_copies.html", ".sample", "figure svg")
        report(size, ["compare", folder, folder, "-o", folder.with_suffix(".compared")])
    for count in 50, 500:
        site = copies.folder / f"site{count}"
        report(
            f"{count} runs",
            ["leaderboard", copies.runs(count), "-o", site, *cache],
            site / "index.html",
            ".board tr",
        )


def main():
    arguments = parser_for(__doc__).parse_args()
    print(f"{arguments.model}, {machine(arguments.device)}")
    statistics()
    with tempfile.TemporaryDirectory() as folder:
        copies = Copies(arguments.model, arguments.device, Path(folder))
        pages(copies)
        judges(copies, arguments.model, arguments.device)


if __name__ == "__main__":
    main()
