"""Live search against the whole grid, by the clock, and what gathering features adds to generation.

    python benchmarks/strength_search.py [--predictor DIR]

The concepts are unseen ones, and the prompts are new to the predictor. With none given, one is trained on
steerability_small first.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

from common import timed

from steering_harness import evaluate, search, train_predictor
from steering_harness.base.hashing import digest
from steering_harness.engine.engine import Engine
from steering_harness.predictor.model import Predictor
from steering_harness.stats.intervals import wilson

TASK = "steerability_medium"
STRENGTHS = [step / 20 for step in range(4, 49)]


def new_prompts(model, predictor, folder):
    """Ten of the task's source that the predictor was neither fitted nor chosen on."""
    changes = {
        "cross.limit": 30,
        "where.rank": 3,
        "where.level": "format",
        "generation_kwargs.max_gen_toks": 1,
    }
    samples = evaluate(model, TASK, strength=0, set=changes, cache_dir=folder / "vectors")["samples"][TASK]
    split = Predictor.load(predictor).record.split
    met = {*split.training_prompts, *split.validation_prompts}
    texts = sorted({s["question"] for s in samples if digest(s["question"])[:16] not in met}, key=digest)[:10]
    (folder / "prompts.json").write_text(json.dumps([{"text": text} for text in texts]))
    return {"dataset_path": str(folder / "prompts.json"), "fields": {"prompt": "text"}}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--predictor", type=Path)
    parser.add_argument("--searches", type=int, default=20)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, model, predictor = Path(name), given.model, given.predictor
        if predictor is None:
            evaluate(model, "steerability_small", output_path=folder / "grid")
            train_predictor(folder / "grid", predictor := folder / "predictor")
        changes = {
            "where.split": "unseen",
            "cross": new_prompts(model, predictor, folder),
            "limit": given.searches,
        }
        # Each side starts from a cache that holds the vectors' states, and no reply.
        warm = changes | {"generation_kwargs.max_gen_toks": 1}
        evaluate(model, TASK, strength=0, set=warm, cache_dir=folder / "vectors")

        def options(tokens=128, strengths=STRENGTHS, **more):
            cache = shutil.copytree(folder / "vectors", tempfile.mkdtemp(dir=folder), dirs_exist_ok=True)
            own = changes | {"generation_kwargs.max_gen_toks": tokens} | more
            return {"tasks": TASK, "strength": strengths, "set": own, "cache_dir": cache}

        grid_seconds, grid = timed(evaluate, model, **options(features=None))
        replies = {(s["doc_id"], s["strength"]): s for s in grid["samples"][TASK] if s["arm"] == "steered"}
        possible = {doc_id for (doc_id, _), sample in replies.items() if sample["scores"]["success"]}
        # Where the clean reply has the concept, there is nothing to search for.
        possible -= {
            s["doc_id"] for s in grid["samples"][TASK] if s["arm"] == "clean" and s["scores"]["present"]
        }
        print(
            f"whole grid: {grid_seconds:.0f} s, with a success for {len(possible)} of {given.searches}",
            flush=True,
        )
        for label, more in ("ranked", {"predictor": predictor}), ("bisection", {}):
            seconds, rows = timed(search, model, **options(), **more)
            found = [row for row in rows if row["status"] == "found"]
            same = sum(row["reply"] == replies[row["doc_id"], row["strength"]]["response"] for row in found)
            low, high = wilson(len(found) / len(possible), len(possible))
            print(
                f"{label}: {seconds:.0f} s, {grid_seconds / seconds:.1f}x, "
                f"keeps {len(found)} of {len(possible)} "
                f"[{low:.2f}, {high:.2f}], {same} with the grid's reply, "
                f"{sum(len(row['tries']) for row in rows) / len(rows):.1f} tries a search",
                flush=True,
            )

        # Alternating, and the faster of two, so that the machine's drift does not count.
        small = {"tokens": 64, "strengths": STRENGTHS[::4], "limit": 8}
        times = [
            [generating_seconds(model, options(**small, features=f)) for f in ({}, None)] for _ in range(2)
        ]
        watched, plain = map(min, zip(*times, strict=True))
        print(f"64 tokens: {plain:.1f} s plain, {watched:.1f} s with features, {watched / plain - 1:+.0%}")


def generating_seconds(model, options):
    """The seconds inside the engine, where loading and judging cannot dilute the difference."""
    spent, observe = [], Engine.observe

    def counted(engine, *arguments):
        engine._executor  # noqa: B018 (loads the weights)
        seconds, answers = timed(observe, engine, *arguments)
        spent.append(seconds)
        return answers

    with mock.patch.object(Engine, "observe", counted):
        evaluate(model, **options)
    return sum(spent)


if __name__ == "__main__":
    main()
