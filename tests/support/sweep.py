"""A small run of every kind of request, for tests that break it off or split it up."""

import json
from pathlib import Path

import pytest

STEERING = """
dataset_path: rows.jsonl
doc_to_text: q
steering:
  vector: {positive: ["On {{q}}"], negative: [On this, On that]}
  layer: 1
  strength: [1, 4]
controls: [clean, noise]
"""
FILES = {
    "rows.jsonl": [{"q": f"Question {number}", "a": number % 2} for number in range(8)],
    "mine/say.yaml": "task: say\njudges: [length]\n"
    f"generation_kwargs: {{max_gen_toks: 10, do_sample: true, temperature: 1, until: [a, e]}}{STEERING}",
    "mine/pick.yaml": "task: pick\noutput_type: multiple_choice\n"
    f"doc_to_choice: [no, yes]\ndoc_to_target: a{STEERING}",
}


def write_sweep(write, model):
    """Returns the command's arguments."""
    for name, content in FILES.items():
        write(name.replace("rows", "mine/rows"), content)
    return ["--model", model, "--tasks", "say,pick", "--include_path", "mine"]


def saved(folder):
    """The one run there: what it computed, and its samples."""
    (path,) = Path(folder).rglob("results_*.json")
    results = json.loads(path.read_bytes())
    lines = [
        line
        for name in results["sample_files"].values()
        for line in path.with_name(name).read_bytes().splitlines()
    ]
    return results["run"]["requests_computed"], list(map(json.loads, lines))


def assert_same_samples(found, expected):
    """Other batches round otherwise, which shows in vectors and so in what is derived from their bytes."""
    assert len(found) == len(expected) == 2 * 8 * 5
    for row, wanted in zip(found, expected, strict=True):
        for key in wanted.keys() - {"trial"}:
            is_rounded = key in ("loglikelihoods", "achieved")
            assert row[key] == (pytest.approx(wanted[key], abs=1e-3) if is_rounded else wanted[key])
