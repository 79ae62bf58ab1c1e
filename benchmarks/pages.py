"""How long a report on 100,000 samples takes to build and open, and a board of 500 runs to build.

    python benchmarks/pages.py

The inputs are copies of one real run, with replies of 60 random words. Opening needs Chromium on PATH.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from steering_harness import evaluate

SAMPLES, RUNS = 100_000, 500
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def command_seconds(*arguments):
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "steering_harness", *map(str, arguments)], check=True, capture_output=True
    )
    return time.perf_counter() - started


def write_large_run(results, samples, folder):
    generator, results = random.Random(0), json.loads(json.dumps(results))
    words = " ".join(row["response"] for rows in samples.values() for row in rows).split()
    copies = -(-SAMPLES // sum(map(len, samples.values())))
    folder.mkdir()
    for task, rows in samples.items():
        with (folder / results["sample_files"][task]).open("w") as file:
            for copy in range(copies):
                for row in rows:
                    changes = {
                        "doc_id": row["doc_id"] + 1000 * copy,
                        "response": " ".join(generator.choices(words, k=60)),
                    }
                    file.write(json.dumps(row | changes) + "\n")
        results["n-samples"][task]["rows"] *= copies
    (folder / "results_large.json").write_text(json.dumps(results))
    return copies * sum(map(len, samples.values()))


def opening_seconds(path, ready):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(
            offline=True
        )
        started = time.perf_counter()
        page.goto(path.as_uri())
        for selector in ready:
            page.wait_for_selector(selector, state="attached")
        return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        samples = evaluate(
            "HuggingFaceTB/SmolLM2-135M-Instruct", "awareness_ood", output_path=folder / "real"
        )["samples"]
        results = json.loads(next(folder.rglob("results_*.json")).read_text())
        count = write_large_run(results, samples, folder / "large")
        built, page = (
            command_seconds("report", folder / "large", "--no_cache"),
            folder / "large/report_large.html",
        )
        opened = opening_seconds(page, [".sample", "figure svg"])
        size = page.stat().st_size / 1e6
        print(f"report on {count:,} samples: built in {built:.1f} s, {size:.0f} MB, open in {opened:.1f} s")

        (folder / "runs").mkdir()
        generator = random.Random(0)
        for number in range(RUNS):
            results["model"]["name"], rate = f"owner/model-{number}", generator.uniform(0.1, 0.9)
            for row in results["conditions"]:
                if row["metric"] == "detected":
                    row.update(value=rate, ci_low=rate - 0.08, ci_high=rate + 0.08)
            (folder / f"runs/results_{number}.json").write_text(json.dumps(results, indent=2))
        built = command_seconds("leaderboard", folder / "runs", "-o", folder / "site", "--no_cache")
        opened = opening_seconds(folder / "site/index.html", [".board tr"])
        print(f"board of {RUNS} runs: built in {built:.1f} s, open in {opened:.1f} s")


if __name__ == "__main__":
    main()
