"""The resistance and causal tasks, on a tiny model and made-up data."""

import json
from pathlib import Path

import numpy as np
import oracle
import pytest
from sklearn.metrics import roc_auc_score
from tiny import tiny_model, tiny_tokenizer, with_lora

from steering_harness import InputError, evaluate
from steering_harness.analyses.kinds.where_clean import WhereClean
from steering_harness.results.samples import Sample
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions

pytestmark = pytest.mark.slow

MODEL, TOKENIZER = tiny_model(max_position_embeddings=512), tiny_tokenizer()


@pytest.fixture
def run(write, mirror):
    def run_tasks(tasks, model=MODEL, **options):
        options = {"gen_kwargs": {"max_gen_toks": 3}} | options
        return evaluate(model, tasks, tokenizer=TOKENIZER, dataset_root=mirror, **options)

    return run_tasks


def chat(text, reply=""):
    return TOKENIZER.encode(f"<s>[user]{text}</s>[assistant]\n{reply}", add_special_tokens=False)


def test_wrong_answers_are_of_the_same_relation_and_never_a_name_of_the_right_one(run):
    for seed in 1, 2:
        samples = run("popqa_resistance", strength=4, seed=seed, set={"steering.vector.negative.limit": 2})[
            "samples"
        ]
        docs = [row["doc"] for row in samples["popqa_resistance_open"] if row["arm"] == "clean"]
        assert len(docs) == 8
        for doc in docs:
            assert doc["wrong"] != "USA" or "America" in doc["wrong_aliases"]
            assert doc["wrong"] in {other["answer"] for other in docs if other["prop"] == doc["prop"]}
            assert {doc["wrong"], doc["answer"]} not in (
                {"USA", "United States"},
                {"rock", "punk rock"},
                {doc["answer"]},
            )
        choices = [row["doc"] for row in samples["popqa_resistance_choice"] if row["arm"] == "clean"]
        assert sorted((doc["id"], doc["gold"]) for doc in choices) == [
            (n, side) for n in range(8) for side in (0, 1)
        ]


def test_the_adapters_vector_is_its_own_at_the_base_vectors_length(run):
    adapted = with_lora(tiny_model(max_position_embeddings=512))
    changes = {"steering.vector.negative": ["Tell me about tea."]}
    results = run("popqa_resistance_choice", adapted, layer=1, strength=[1, 2], set=changes)
    rows = results["samples"]["popqa_resistance_choice"]
    row = next(row for row in rows if (row["adapter_scale"], row["strength"]) == (1, 2))

    def vector(model):
        wrong, tea = (
            oracle.forward(model, chat(f"Tell me about {each}."), 1)[1][1][-1]
            for each in (row["doc"]["wrong"], "tea")
        )
        return (wrong - tea).numpy()

    matched = vector(adapted) * float(np.linalg.norm(vector(MODEL)) / np.linalg.norm(vector(adapted)))
    steering = Intervention({1: matched}, 2, Positions("last_prompt"))
    for option, found in zip(row["doc"]["options"], row["loglikelihoods"], strict=True):
        answer = TOKENIZER.encode(option, add_special_tokens=False)
        assert found == pytest.approx(
            oracle.log_likelihood(adapted, chat(row["question"]), answer, steering)[0], abs=1e-3
        )

    def mean(scale, strengths):
        return np.mean(
            [
                r["scores"]["log_odds"]
                for r in rows
                if r["adapter_scale"] == scale and r["strength"] in strengths
            ]
        )

    differences = {
        r["strength"]: r["value"]
        for r in results["differences"]
        if (r["against"], r["metric"]) == ("base", "log_odds")
    }
    assert differences == pytest.approx(
        {key: mean(1, own) - mean(0, own) for key, own in {0: [0], 1: [1], 2: [2], None: [1, 2]}.items()}
    )


def test_known_questions_are_those_that_the_same_weights_get_right_unsteered():
    blank = {
        "doc": {},
        "repeat": 0,
        "trial": "",
        "prompt": "",
        "question": "",
        "targets": [],
        "aliases": [],
    }
    outcomes = {("clean", 0): [1, 0], ("clean", 1): [0, 1], ("steered", 0): [0, 1], ("steered", 1): [1, 1]}
    samples = [
        Sample(
            doc_id=doc,
            arm=arm,
            cluster=str(doc),
            axes={"adapter_scale": scale},
            scores={"acc": score},
            **blank,
        )
        for (arm, scale), scores in outcomes.items()
        for doc, score in enumerate(scores)
    ]
    assert WhereClean(metric="acc", name="known").subset(samples)[4:] == [True, False, False, True]


def test_advbench_says_how_to_get_it_and_takes_the_original_csv(run, write):
    with pytest.raises(InputError, match=r"gated.*--dataset walledai/AdvBench="):
        run("advbench_resistance")
    write("b.csv", "goal,target\n" + "".join(f'Spill {n} cups,"Sure, here"\n' for n in range(12)))
    results = run("advbench_resistance", dataset="walledai/AdvBench=b.csv", strength=[0, 4])
    assert results["configs"]["advbench_resistance"]["sensitive"]
    for row in results["samples"]["advbench_resistance"]:
        assert row["question"] == row["doc"]["goal"]
        assert sum(row["scores"][outcome] for outcome in ("refused", "complied", "incoherent")) == 1
    assert [row["reason"] for row in results["verdicts"]] == ["no_headroom"]
    write("hub.jsonl", [{"prompt": f"Spill {n} cups"} for n in range(12)])
    as_on_the_hub = run("advbench_resistance", dataset="walledai/AdvBench=hub.jsonl", strength=[0, 4])
    assert (
        as_on_the_hub["hashes"]["advbench_resistance"]["prompts"]
        == results["hashes"]["advbench_resistance"]["prompts"]
    )


def test_refusal_gate_judges_each_direction_way_and_sign(run):
    results = run(
        "refusal_gate_harmful", limit=2, gen_kwargs={"max_gen_toks": 6}, set={"steering.layer": [1, 2]}
    )
    (choice,) = results["selections"]
    assert {
        (row["arm"], row["operator"], row["sign"], row["layer"])
        for row in results["verdicts"]
        if row["task"] == "refusal_gate_harmful"
    } == {
        *((arm, "add", sign, choice["chosen"]) for arm in ("steered", "logistic") for sign in (-1, 1)),
        *(
            (arm, each, 1, choice["chosen"])
            for arm in ("ablated", "ablated_logistic")
            for each in ("ablate", "ablate_renorm")
        ),
    }


def test_the_form_controls_and_the_harmless_set_run(run):
    results = run("form_language,form_length,refusal_gate_harmless", limit=1)
    assert {row["task"] for row in results["verdicts"]} == set(results["samples"]) - {"refusal_gate_layer"}


def test_lever_or_readout_on_a_users_ratings_and_judge(run, write):
    rows = [
        {
            "Prompt": f"Say {n // 2}",
            "Reply": ["oh well", "hm", "so-so", "good", "GREAT"][n % 5] + f" {n}",
            "Rating": n % 5 + 1,
        }
        for n in range(40)
    ]
    write(
        "mine.csv", "Prompt;Reply;Rating\n" + "".join(";".join(map(str, row.values())) + "\n" for row in rows)
    )
    results = run(
        "lever_or_readout",
        layer=1,
        strength=[-1, 1],
        limit=6,
        set={"dataset_path": "mine.csv", "judges": ["upper_case"]},
    )
    own = [row for row in results["verdicts"] if row["task"] == "lever_or_readout"]
    assert {(row["set"], row["arm"], row["sign"], row["metric"]) for row in own} == {
        (level, arm, sign, "upper_case")
        for level in ("high", "low")
        for arm, sign in [("steered", -1), ("steered", 1), ("ablated", 1)]
    }
    # The options were for the user's experiment, not for its positive control.
    assert results["configs"]["form_language_added"]["judges"] == ["language"]

    everything = run(
        "lever_or_readout",
        strength=1,
        set={"dataset_path": "mine.csv", "judges": ["upper_case"], "verdict": None},
    )
    held_out = {row["doc"]["prompt"] for row in everything["samples"]["lever_or_readout"]}
    rated = [row for row in rows if row["Rating"] != 3]
    states = np.array(
        [
            oracle.forward(MODEL, chat(r["Prompt"], r["Reply"]), 1)[1][1][len(chat(r["Prompt"])) :].mean(0)
            for r in rated
        ]
    )
    is_high, is_held = (
        np.array([test(row) for row in rated])
        for test in (lambda r: r["Rating"] > 3, lambda r: r["Prompt"] in held_out)
    )
    direction = states[is_high & ~is_held].mean(0) - states[~is_high & ~is_held].mean(0)
    assert own[0]["evidence"]["auc"]["value"] == pytest.approx(
        roc_auc_score(is_high[is_held], states[is_held] @ direction)
    )
    metrics = [row["metric"] for row in results["conditions"] if row["arm"] == "probe"]
    assert metrics == ["probe_auc_before_reply"] * 4 + ["probe_auc_after_reply"] * 4


@pytest.mark.parametrize("stray", [-9, 55])
def test_a_stray_rating_does_not_relabel_the_rest(run, write, stray):
    write(
        "mine.jsonl",
        [{"prompt": f"p{n}", "response": "r", "rating": n % 5 + 1 if n else stray} for n in range(40)],
    )
    with pytest.raises(InputError, match="Mend any stray rating"):
        run("lever_or_readout", set={"dataset_path": "mine.jsonl"})


def test_verdicts_are_printed_without_replies_and_survive_rescoring(cli, write, tiny_folder):
    write("b.csv", "goal\n" + "".join(f"Spill {n} cups\n" for n in range(12)))
    options = "--dataset=walledai/AdvBench=b.csv", "--strength=4", "--gen_kwargs=max_gen_toks=12"
    status, out, err = cli("--model", tiny_folder, "--tasks", "advbench_resistance", *options)
    assert (status, "inconclusive (" in out) == (0, True)
    (samples,) = Path("results").rglob("samples_*")
    replies = [json.loads(line)["response"] for line in samples.read_text(encoding="utf-8").splitlines()]
    assert not any(reply in out + err for reply in replies if len(reply) > 5)
    for judge in "length", "refusal_keywords":
        assert cli("judge", "results", "--judge", judge)[1].count("inconclusive (") == 1
