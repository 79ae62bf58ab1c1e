"""What a user types reaches the model, the judges and the output as it was typed."""

import json
from pathlib import Path

import numpy as np
import pytest
from tiny import WIDTH, tiny_tokenizer

from steering_harness import InputError, evaluate, search, train
from steering_harness.engine.chat import ChatTemplate
from steering_harness.training.learner import Learner

pytestmark = pytest.mark.slow

CONCEPTS = ["null", "007", "{{x}}", "no", "1e-4", "NaN"]
FILES = {
    "concepts.csv": "\n".join(["concept", *CONCEPTS]),
    "concepts.jsonl": [{"concept": concept} for concept in CONCEPTS],
}
STEERING = 'steering: {vector: {positive: "On {{concept}}.", negative: [no, null, 007]}, layer: 1}'
TASK = f"""
    task: t
    dataset_path: concepts.csv
    doc_to_text: Say {{{{concept}}}}
    doc_to_target: concept
    generation_kwargs: {{max_gen_toks: 1}}
    {STEERING}
    judges: [answer_match]
"""
RECIPE = f"""
    recipe: r
    concepts: {{dataset_path: concepts.csv, text: concept}}
    {STEERING}
    questions: [no]
    examples:
      positive: {{count: 6, replies: "{{{{concept}}}}", ends: false}}
    lora: {{rank: 2, alpha: 4}}
    batch_size: 6
    learning_rate: 1e-4
"""


@pytest.fixture
def user_turns(monkeypatch):
    """The texts that are put to the model in chat format."""
    seen, chat = set(), ChatTemplate.render

    def recording(self, messages, *others, **options):
        seen.add(messages[-1]["content"])
        return chat(self, messages, *others, **options)

    monkeypatch.setattr(ChatTemplate, "render", recording)
    return seen


@pytest.mark.parametrize("file", FILES)
def test_concepts_in_prompts_recipes_and_samples(write, tiny_folder, user_turns, file):
    write(file, FILES[file])
    write("t.yaml", TASK.replace("concepts.csv", file))
    evaluate(tiny_folder, "t.yaml", apply_chat_template=True, output_path="results")
    (saved,) = Path("results").glob("*/samples_*")
    samples = [json.loads(line) for line in saved.read_text(encoding="utf-8").split("\n") if line]
    assert [(s["doc"]["concept"], s["question"], s["targets"]) for s in samples] == [
        (concept, f"Say {concept}", [concept]) for concept in CONCEPTS
    ]
    assert user_turns >= {"no", "null", "007", *(f"On {concept}." for concept in CONCEPTS)}


def test_concepts_in_training(write, tiny_folder, user_turns, monkeypatch):
    write("concepts.csv", FILES["concepts.csv"])
    examples, learn = [], Learner.learn
    monkeypatch.setattr(
        Learner, "learn", lambda self, step: examples.extend(step.examples) or learn(self, step)
    )
    train(tiny_folder, recipe=write("r.yaml", RECIPE), output_path="adapter", dtype="float32")
    assert {tiny_tokenizer().decode(example.request.continuation) for example in examples} == set(CONCEPTS)
    assert user_turns >= {"no", "null", "007", *(f"On {concept}." for concept in CONCEPTS)}
    assert set(json.loads(Path("adapter/training_record.json").read_text())["concepts"]) == set(CONCEPTS)


@pytest.mark.parametrize("concept", CONCEPTS[:3])
def test_a_concept_and_a_prompt_as_options(write, tiny_folder, concept):
    write("concepts.csv", FILES["concepts.csv"])
    cross = "cross: {dataset_path: concepts.csv, fields: {prompt: concept}}"
    write("t.yaml", f"{TASK}    {cross}".replace("Say {{concept}}", "prompt"))
    (found,) = search(tiny_folder, tasks="t.yaml", concept=concept, prompt=concept, pattern="zebra")
    assert (found["concept"], found["prompt"]) == (concept, concept)


def test_words_numbers_and_repeated_keys_in_a_task_file(write, tiny_folder):
    write("rows.csv", "q,index\nIs it?,1.0")
    Path("mine").mkdir()
    np.save("mine/v.npy", np.ones(WIDTH))
    task = """
        task: t
        dataset_path: ../rows.csv
        output_type: multiple_choice
        doc_to_text: q
        doc_to_choice: [yes, no]
        doc_to_target: no
        steering: {vector: v.npy, layer: 1, strength: 1e-4}
    """
    write("mine/t.yaml", task)
    for changes in {}, {"doc_to_target": "index"}:
        (sample,) = evaluate(tiny_folder, "mine/t.yaml", set=changes)["samples"]["t"]
        assert (sample["targets"], sample["strength"]) == (["no"], 0.0001)
    write("mine/t.yaml", f"{task}    doc_to_target: yes")
    with pytest.raises(InputError, match=r"t\.yaml:9: the key 'doc_to_target' appears twice"):
        evaluate(tiny_folder, "mine/t.yaml")
