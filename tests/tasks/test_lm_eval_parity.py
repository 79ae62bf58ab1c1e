"""A task file with no steering gives the same prompts, answers and figures as lm-eval does."""

import os
from pathlib import Path

import lm_eval
import pytest
import yaml
from lm_eval.api import registry
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager
from tiny import CONTEXT, tiny_model, tiny_tokenizer

from steering_harness import evaluate
from steering_harness.tasks.metrics import DEFAULT_METRICS, OTHER_METRICS

WORDS = ["red", "a cat", "seven", "b", "the sea", "no", "zebra", "it is"]
ROWS = [
    {"q": f"Is it {word}?", "options": WORDS[i : i + 3], "gold": i % 3} for i, word in enumerate(WORDS[:6])
]
CHOICE = {"output_type": "multiple_choice", "doc_to_text": "Q: {{q}}\nA:"}
CHOICE |= {"doc_to_choice": "options", "doc_to_target": "gold"}
OPEN = {"doc_to_text": "q", "doc_to_target": "{{options[0]}}"}
FIRST_LETTER = [{"function": "regex", "regex_pattern": "([a-z])"}, {"function": "take_first"}]


def listed(*names):
    return {"metric_list": [{"metric": name} for name in names]}


TASKS = {
    "choice": CHOICE | listed("acc", "acc_norm", "acc_bytes", "brier_score"),
    "fewshot": CHOICE | {"num_fewshot": 2, "fewshot_split": "train", "description": "Quiz.\n"},
    "fewshot_from_scored": CHOICE | {"num_fewshot": 2, "fewshot_split": "test"},
    "likelihood": OPEN | {"output_type": "loglikelihood", "doc_to_target": " {{options[0]}}"},
    "generate": OPEN
    | {"output_type": "generate_until", "doc_to_target": "{{options[0][0]}}"}
    | {"generation_kwargs": {"until": ["e", "R"], "max_gen_toks": 16, "do_sample": False}}
    | {"filter_list": [{"name": "letter", "filter": FIRST_LETTER}]},
}


def run_both(write, config, rows, **model_options):
    files = {"test": write("test.jsonl", rows), "train": write("train.jsonl", ROWS[::-1][:4])}
    data_files = {split: str(Path(name).absolute()) for split, name in files.items()}
    config = {"task": "quiz", "dataset_path": "json", "test_split": "test"} | config
    write("tasks/quiz.yaml", yaml.safe_dump(config | {"dataset_kwargs": {"data_files": data_files}}))
    model, tokenizer = tiny_model(), tiny_tokenizer()
    theirs = lm_eval.simple_evaluate(
        HFLM(model, tokenizer=tokenizer, max_length=CONTEXT, **model_options),
        tasks=["quiz"],
        task_manager=TaskManager(include_path="tasks", include_defaults=False),
        bootstrap_iters=10,
    )
    ours = evaluate(model, "quiz", tokenizer=tokenizer, include_path="tasks")
    figures = {
        key: value for key, value in ours["results"]["quiz"].items() if "," in key and "stderr" not in key
    }
    assert figures
    assert figures == pytest.approx({key: theirs["results"]["quiz"][key] for key in figures}, rel=1e-3)
    return zip(ours["samples"]["quiz"], theirs["samples"]["quiz"], strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_each_output_type_matches_item_by_item(write, name):
    for ours, theirs in run_both(write, TASKS[name], ROWS):
        assert ours["prompt"] == theirs["arguments"][0][0]
        if "response" in ours:
            assert ours["response"] == theirs["resps"][0][0]
        else:
            assert ours["loglikelihoods"] == pytest.approx([each[0][0] for each in theirs["resps"]], abs=1e-3)


@pytest.mark.slow
def test_rolling_likelihood_matches_over_several_windows(write):
    rows = [{"q": " ".join(WORDS * n), "options": WORDS, "gold": 0} for n in (1, 7, 15)]
    config = {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "q"}
    # lm-eval would otherwise put a second BOS after its own, and score it.
    for ours, theirs in run_both(write, config, rows, add_bos_token=False):
        assert ours["loglikelihoods"] == pytest.approx(theirs["resps"][0], rel=1e-5)


def test_our_metric_names_are_lm_evals():
    assert DEFAULT_METRICS == registry.DEFAULT_METRIC_REGISTRY
    assert all(name in registry.metric_registry for names in OTHER_METRICS.values() for name in names)


def sentiment_task(write, dataset):
    return write(
        "sentiment.yaml",
        f"""
        task: sentiment
        dataset_path: {dataset}
        validation_split: validation
        output_type: multiple_choice
        doc_to_text: "{{{{sentence[:80]}}}} It is"
        doc_to_choice: [bad, good]
        doc_to_target: label
        """,
    )


def test_a_hub_id_is_read_from_the_mirror(write, tiny_folder):
    write(
        "mirror/me/reviews/validation.jsonl",
        [{"sentence": "Dull.", "label": 0}, {"sentence": "Fun.", "label": 1}],
    )
    results = evaluate(tiny_folder, sentiment_task(write, "me/reviews"), dataset_root="mirror")
    assert [row["targets"] for row in results["samples"]["sentiment"]] == [["bad"], ["good"]]


@pytest.mark.skipif("STEER_EVAL_DATASET_ROOT" not in os.environ, reason="needs a dataset mirror")
def test_a_real_dataset_is_read_from_the_mirror_in_the_environment(write, tiny_folder):
    results = evaluate(tiny_folder, sentiment_task(write, "stanfordnlp/sst2"), limit=5)
    assert results["n-samples"]["sentiment"] == {"original": 872, "effective": 5, "trained": 0, "rows": 5}
