"""Live search on a real model, against the whole grid of the same task."""

from collections import defaultdict
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from tiny import tiny_model, tiny_tokenizer

from steering_harness import InputError, evaluate, search
from steering_harness.backends.hf.drafts import BatchDrafts
from steering_harness.files.catalog import SHIPPED
from steering_harness.predictor.commands import train_predictor
from steering_harness.predictor.model import Predictor
from steering_harness.predictor.sources import read_tables

pytestmark = pytest.mark.slow

STRENGTHS = [0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4]
TASK = f"""
    task: toy
    include: SHIPPED/tasks/steerability/_grid.yaml
    dataset_path: concepts.jsonl
    cross: {{dataset_path: prompts.jsonl, fields: {{prompt: text}}}}
    generation_kwargs: {{max_gen_toks: 12, until: []}}
    steering:
      vector: {{positive: ["{{{{directive}}}}"], negative: [plain]}}
      layer: 1
      strength: {STRENGTHS}
    judges: [concept_outcome_patterns]
"""


@pytest.fixture
def grid(write, tiny_folder, monkeypatch):
    """A random model writes only gibberish, so here a reply is over if it has certain signs."""
    monkeypatch.setattr(
        "steering_harness.judges.types.outcome.incoherence",
        lambda text: "signs" * bool({*text} & {*"!#$%&()*+"}),
    )
    write(
        "concepts.jsonl",
        [{"concept": c, "directive": f"Use {c}", "pattern": f"[{c}]"} for c in ("a-c", "d-f", "g-i", "0-5")],
    )
    write("prompts.jsonl", [{"text": f"Go {n}"} for n in range(5)])
    write("toy.yaml", TASK.replace("SHIPPED", str(SHIPPED)))
    samples = evaluate(tiny_folder, "toy.yaml", output_path="grid")["samples"]["toy"]
    by_document = defaultdict(dict)
    for sample in samples:
        by_document[sample["doc_id"]][sample["strength"]] = sample
    return by_document


def test_ranked_search_returns_the_best_ranked_success_of_the_grid(grid, tiny_folder):
    train_predictor("grid", "p", trials=1)
    table = read_tables([Path("grid")], None, None, None)
    chances = Predictor.load(Path("p")).probabilities(table.features)[:, 1]
    open_documents = [doc_id for doc_id, own in grid.items() if not own[0]["scores"]["present"]]
    by_document = dict(zip(open_documents, chances.reshape(len(STRENGTHS), -1).T, strict=True))
    found = search(tiny_folder, tasks="toy.yaml", predictor="p", top_k=3, threshold=0, no_cache=True)
    assert {row["status"] for row in found} == {"found", "not_found", "already_present"}
    for row in found:
        own = grid[row["doc_id"]]
        assert row["clean_reply"] == own[0]["response"]
        assert (row["status"] == "already_present") == (row["doc_id"] not in by_document)
        ranked = [
            STRENGTHS[p] for p in np.argsort(-by_document.get(row["doc_id"], np.zeros(0)), kind="stable")[:3]
        ]
        best = next((strength for strength in ranked if own[strength]["scores"]["success"]), None)
        assert (row["strength"], row["reply"]) == (best, best and own[best]["response"])
        assert [each["strength"] for each in row["tries"]] == (
            ranked[: ranked.index(best) + 1] if best else ranked
        )
        assert row["decoded_tokens"] <= 6 * len(STRENGTHS) + 6 * 3 + 12

    for model, options, cause in [
        (tiny_folder, {"layer": 2}, "is for layer 1, but this search has layer 2"),
        (tiny_folder, {"positions": "response"}, "is for positions 'all'"),
        (tiny_model(seed=1), {"tokenizer": tiny_tokenizer()}, "is for model"),
        (tiny_folder, {"strength": [-1, 1]}, "one sign"),
    ]:
        with pytest.raises(InputError, match=cause):
            search(model, tasks="toy.yaml", predictor="p", **options)


@pytest.mark.parametrize("ranked", [False, True], ids=["bisection", "ranked"])
def test_a_search_on_a_model_that_thinks_judges_the_answers_of_the_grid(grid, ranked):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = tokenizer.chat_template.replace("[assistant]", "[assistant]<think>")
    tokenizer.save_pretrained("thinker")
    tiny_model().save_pretrained("thinker")
    options = {"tasks": "toy.yaml", "set": {"thinking": True, "generation_kwargs.max_thinking_toks": 7}}
    samples = evaluate("thinker", output_path="thought", **options)["samples"]["toy"]
    assert sum(sample["thinking_cut"] for sample in samples) > len(samples) / 2
    answers = {(sample["doc_id"], sample["strength"]): sample["answer"] or "" for sample in samples}
    if ranked:
        train_predictor("thought", "p", trials=1)
        options |= {"predictor": "p", "top_k": 3, "threshold": 0}
    found = search("thinker", no_cache=True, **options)
    assert any(row["tries"] for row in found)
    for row in found:
        assert row["clean_reply"] == answers[row["doc_id"], 0]
        assert all(each["reply"] == answers[row["doc_id"], each["strength"]] for each in row["tries"])


def test_a_search_that_runs_out_of_memory_goes_on_in_smaller_batches(grid, tiny_folder, monkeypatch):
    train_predictor("grid", "p", trials=1)
    options = {"tasks": "toy.yaml", "predictor": "p", "top_k": 3, "threshold": 0, "no_cache": True}
    expected, advance, calls = search(tiny_folder, **options), BatchDrafts.advance, count()

    def failing_twice(*arguments):
        if next(calls) in (1, 3):
            raise RuntimeError("CUDA out of memory")
        return advance(*arguments)

    monkeypatch.setattr(BatchDrafts, "advance", failing_twice)
    assert [row["tries"] for row in search(tiny_folder, **options)] == [row["tries"] for row in expected]
    assert next(calls) > 4
