"""Time and peak memory at 10,000 and 100,000 trials, on a model so small that all else shows."""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from common import print_header, print_row, timed

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from tiny import WIDTH, tiny_model, tiny_tokenizer

TASK = """
task: many
dataset_path: rows.jsonl
doc_to_text: q
steering:
  vector: {file: vector.npy}
  layer: 2
  positions: last_prompt
  strength: [1, 2, 3, 4, 5, 6, 7, 8, 9]
controls: [clean]
"""
KINDS = {
    "generation": "generation_kwargs: {max_gen_toks: 8, until: []}\njudges: [detection_keywords]",
    "multiple choice": "output_type: multiple_choice\ndoc_to_choice: [A, B, C, D]\ndoc_to_target: 0",
}
# A child's peak counts that of the process that it was forked from, so a small one stands between.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def seconds_and_megabytes(*arguments):
    command = sys.executable, "-c", WITH_PEAK, sys.executable, "-m", "steering_harness", *map(str, arguments)
    seconds, printed = timed(subprocess.check_output, command)
    return seconds, round(float(printed))


def main():
    print_header(
        "The whole command", "Work", "Trials", "Seconds", "Peak MB", "Cached, seconds", "Cached, peak MB"
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        tiny_model().save_pretrained("tiny")
        tiny_tokenizer().save_pretrained("tiny")
        np.save("vector.npy", np.random.default_rng(0).standard_normal(WIDTH))
        for kind, keys in KINDS.items():
            Path("many.yaml").write_text(TASK + keys)
            for count in 1000, 10_000:
                rows = ({"q": f"Question {number}: what do you notice?"} for number in range(count))
                Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
                run = (
                    "--model",
                    "tiny",
                    "--tasks",
                    "many.yaml",
                    "--device",
                    "cpu",
                    "--cache_dir",
                    f"{kind}{count}",
                )
                print_row(kind, f"{10 * count:,}", *seconds_and_megabytes(*run), *seconds_and_megabytes(*run))


if __name__ == "__main__":
    main()
