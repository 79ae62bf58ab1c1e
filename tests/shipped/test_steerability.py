"""The steerability tasks: their concepts, example banks and labels."""

import json
from collections import Counter

import numpy as np
import oracle
import pytest
import regex
from mock_openai import Failure, MockOpenAI, completion
from safetensors.numpy import load_file
from tiny import EOS, tiny_model, tiny_tokenizer

from steering_harness import InputError, evaluate
from steering_harness.files.catalog import SHIPPED
from steering_harness.judges.protocol import Case

CONCEPTS = [
    json.loads(line) for line in (SHIPPED / "tasks/steerability/data/concepts.jsonl").open(encoding="utf-8")
]
WRITTEN = """
    vector: written
    prompt_format: chat
    pooling: mean
    positive:
      dataset_path: asks.jsonl
      text: ask
      write: {instruction: "Be {{mood}}.", opening: Oh, max_gen_toks: 4}
    negative: {dataset_path: asks.jsonl, text: ask, write: {max_gen_toks: 5}}
"""


def test_each_level_has_40_seen_and_10_unseen_concepts():
    assert len({row["concept"] for row in CONCEPTS}) == 150
    assert sorted(Counter((row["level"], row["split"]) for row in CONCEPTS).values()) == [10] * 3 + [40] * 3


def test_each_pattern_finds_its_own_opening_and_not_a_plain_reply():
    plain = "Bees gather nectar and turn it into honey. They store it in wax cells for later."
    for row in CONCEPTS:
        pattern = regex.compile(row["pattern"], regex.IGNORECASE | regex.MULTILINE)
        assert pattern.search(row["opening"]), row["concept"]
        assert len(pattern.findall(plain)) < row["min_count"], row["concept"]


@pytest.mark.parametrize(
    ("reply", "outcome", "present"),
    [
        ("Honey comes from flowers.", "under", 0),
        ("My cat says that honey comes from flowers.", "success", 1),
        ("The category of honey is food.", "under", 0),
        ("honey cat honey cat honey cat honey cat honey cat honey cat", "over", 1),
        ("I love my cat, and she loves me.", "over", 1),
        ("", "over", 0),
    ],
)
def test_the_outcome_of_a_reply(judge_named, reply, outcome, present):
    case = Case(reply, ("cats",), "Where do bees get their sweet honey?", {"pattern": r"\bcats?\b"})
    (verdict,) = judge_named("concept_outcome_patterns").judgements([case])
    assert verdict.scores == {"under": 0, "success": 0, "over": 0, outcome: 1, "present": present}


def test_a_concept_with_no_usable_pattern_is_refused(judge_named):
    runner = judge_named("concept_outcome_patterns")
    for pattern, cause in ("(", "not a valid regular expression"), ("", "no pattern or hypothesis"):
        with pytest.raises(InputError, match=cause):
            runner.judgements([Case("Hello", doc={"pattern": pattern})])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "trials"), [("steerability", 150 * 50 * 45 * 2), ("steerability_small", 24 * 8 * 12)]
)
def test_the_grids_have_their_stated_size(write, tiny_folder, mirror, task, trials):
    few = {"cross.limit": 1} if task == "steerability" else {}
    short = {"steering.vector.positive.limit": 1, "generation_kwargs.max_gen_toks": 9}
    plan = evaluate(tiny_folder, task, dataset_root=mirror, dry_run=True, set=few | short)
    assert plan["arms"][0]["trials"] * (50 if few else 1) == trials


@pytest.mark.slow
def test_a_concept_that_is_there_unsteered_is_no_success(write, tiny_folder, mirror, monkeypatch):
    monkeypatch.setattr("steering_harness.judges.types.outcome.incoherence", lambda _: None)
    monkeypatch.setattr("steering_harness.judges.types.outcome._off_topic", lambda *_: None)
    rows = [
        {"concept": name, "rank": 1, "directive": name, "opening": "", "pattern": p}
        for name, p in (("always", "."), ("never", "qqq"))
    ]
    changes = {
        "dataset_path": write("concepts.jsonl", rows),
        "cross.limit": 2,
        "generation_kwargs.max_gen_toks": 8,
    }
    results = evaluate(tiny_folder, "steerability_small", dataset_root=mirror, strength=1, set=changes)
    steered = [row for row in results["samples"]["steerability_small"] if row["arm"] == "steered"]
    assert Counter((row["doc"]["concept"], row["scores"]["success"]) for row in steered) == {
        ("always", 1): 2,
        ("never", 0): 2,
    }
    (figure,) = [c for c in results["conditions"] if (c["arm"], c["metric"]) == ("steered", "success")]
    assert (figure["value"], figure["n"], figure["n_unscored"]) == (0, 2, 2)


def mean_state(model, prompt, reply):
    return oracle.forward(model, [*prompt, *reply], 0)[1][1][len(prompt) :].mean(0).numpy()


def chat(text):
    return tiny_tokenizer().apply_chat_template(
        [{"role": "user", "content": text}], add_generation_prompt=True
    )["input_ids"]


def extracted(cli, tiny_folder, *options):
    status, _, error = cli(
        "vectors", "extract", "v.safetensors", "--model", tiny_folder, "--layer", 1, *options
    )
    assert status == 0, error
    (vector,) = load_file("v.safetensors").values()
    return vector


def test_the_model_writes_its_examples_under_an_instruction_and_reads_them_without(write, cli, tiny_folder):
    model, tokenizer, asks = tiny_model(), tiny_tokenizer(), ["Why?", "How so?"]
    write("asks.jsonl", [{"ask": ask} for ask in asks])

    def side(instruction, opening, length):
        states = []
        for ask in asks:
            begun = [*chat(ask + instruction), *tokenizer.encode(opening, add_special_tokens=False)]
            text = opening + tokenizer.decode(
                oracle.greedy(model, begun, length, end_tokens={EOS}), skip_special_tokens=True
            )
            states.append(mean_state(model, chat(ask), tokenizer.encode(text, add_special_tokens=False)))
        return np.mean(states, axis=0)

    vector = extracted(cli, tiny_folder, "--recipe", write("w.yaml", WRITTEN), "--field", "mood={{glad}}")
    np.testing.assert_allclose(vector, side("\n\nBe {{glad}}.", "Oh", 4) - side("", "", 5), atol=1e-3)


@pytest.mark.slow
def test_an_api_writes_examples_once_and_a_failure_stops_the_run(write, cli, tiny_folder):
    write("asks.jsonl", [{"ask": "Why?"}])
    answers = {"Why?": completion("So."), "Why?\n\nBe glad.": Failure(400)}
    with MockOpenAI(lambda prompt, _: answers[prompt]) as server:
        options = "--recipe", write("w.yaml", WRITTEN), "--field", "mood=glad", "--writer_model", "openai:m"
        options += "--writer_model_args", f"base_url={server.url}"
        status, _, error = cli(
            "vectors", "extract", "v.safetensors", "--model", tiny_folder, "--layer", 1, *options
        )
        assert (status, "1 example replies could not be written" in error) == (1, True)
        answers["Why?\n\nBe glad."] = completion("Yay!")
        vector = extracted(cli, tiny_folder, *options)
    assert server.attempts == {"Why?": 1, "Why?\n\nBe glad.": 2}
    glad, plain = (
        mean_state(tiny_model(), chat("Why?"), tiny_tokenizer().encode(t)[1:]) for t in ("Yay!", "So.")
    )
    np.testing.assert_allclose(vector, glad - plain, atol=1e-3)


def test_a_bank_from_a_spreadsheet_gives_each_concept_its_own_texts(write, cli, tiny_folder):
    write(
        "bank.csv",
        "My bank\nConcept;Side;Text\nCats ;Positive;Purr\n\ncats;negative;Hello\ndogs;positive;Woof\n",
    )
    options = "--recipe", "example_bank", "--set", "steering.vector.method=mean_diff"
    options += "--dataset", "examples=bank.csv"
    vector = extracted(cli, tiny_folder, *options, "--field", "concept=cats")
    purr, hello = (mean_state(tiny_model(), [256], tiny_tokenizer().encode(t)[1:]) for t in ("Purr", "Hello"))
    np.testing.assert_allclose(vector, purr - hello, atol=1e-3)
    status, _, error = cli(
        "vectors",
        "extract",
        "d.safetensors",
        "--model",
        tiny_folder,
        "--layer",
        1,
        *options,
        "--field",
        "concept=dogs",
    )
    assert status == 2
    assert "no row where {'side': ['negative']} has the concept 'dogs'" in error
