"""Task keys that are used together give figures or a clear error, and never a traceback."""

import pytest
import transformers as tf
from lettered import RANDOM, STEERING, lettered_model, lettered_task, says
from peft import LoraConfig, get_peft_model
from scripted import empty_folder, write  # noqa: F401

from steering_harness import InputError, evaluate

UNLESS = {"analysis": "unless_clean", "metric": "hit"}
ANALYSES = [
    UNLESS,
    "reply_change",
    {"analysis": "where_clean", "metric": "hit", "name": "known"},
    {"analysis": "difference", "metric": "hit"},
    {"analysis": "ratio", "metric": "hit"},
    {"analysis": "discrimination", "metric": "hit"},
    {"analysis": "correlation", "metrics": ["hit", "characters"], "across": "strength"},
]
ON_THE_BASE = {"name": "clean", "like": "clean", "set": {"adapter_scale": 0}}


@pytest.fixture
def model():
    says(hit="^[a-m]")
    return lettered_model()


@pytest.fixture
def adapter(model):
    lora = LoraConfig(r=2, target_modules=["c_attn"], fan_in_fan_out=True, init_lora_weights=False)
    get_peft_model(tf.AutoModelForCausalLM.from_pretrained(model), lora).save_pretrained("adapter")
    return "adapter"


@pytest.mark.slow
def test_every_analysis_copes_when_select_chooses_nothing(model):
    recipe = {"positive": ["yes", "yea"], "negative": ["no", "nay"]}
    keys = {
        "steering": {"vector": recipe, "layer": 0, "strength": [1000, 2000]},
        "generation_kwargs": {"max_gen_toks": 40, "until": []},
    }
    lettered_task("pick", count=2, **keys)
    texts = {"dataset_path": write("texts.json", [{"a": "yup", "b": "nah"}, {"a": "aye", "b": "not"}])}
    held_out = {
        "analysis": "decodability",
        "positive": texts | {"text": "a"},
        "negative": texts | {"text": "b"},
    }
    select = {"task": "pick", "metric": "hit", "axis": "strength"}
    analyses = [*ANALYSES, "method_cosine", held_out]
    lettered_task(count=2, select=select, analyses=analyses, controls=["clean", RANDOM], **keys)
    tradeoff = {"effect": "hit", "at_most": {"reply_change": 0.5}}
    group = {"group": "g", "task": ["t"], "aggregate_metric_list": [{"metric": "hit"}], "tradeoff": tradeoff}
    results = evaluate(model, write("g.yaml", group), include_path=".", output_path="results")
    assert results["selections"][0]["chosen"] is None
    assert {sample["arm"] for sample in results["samples"]["t"]} == {"clean"}
    assert {row["verdict"] for row in results["verdicts"]} == {"inconclusive"}


@pytest.mark.slow
def test_every_analysis_follows_a_sweep_of_adapter_scales(model, adapter):
    task = lettered_task(count=8, adapter_scale=[0, 1], analyses=ANALYSES)
    results = evaluate(model, task, adapter=adapter, output_path="results")
    for scale in 0, 1:
        clean = [s for s in results["samples"]["t"] if (s["arm"], s["adapter_scale"]) == ("clean", scale)]
        counts = {
            row["n"]
            for row in results["conditions"]
            if (row["arm"], row["metric"], row["adapter_scale"]) == ("steered", "hit", scale)
        }
        assert counts == {sum(not sample["scores"]["hit"] for sample in clean)}


@pytest.mark.slow
def test_unless_clean_needs_a_clean_reply_on_the_same_weights(model, adapter):
    keys = {"count": 4, "adapter_scale": [0, 1], "controls": [ON_THE_BASE]}
    with pytest.raises(InputError, match=r"unless_clean.*adapter scale 1"):
        evaluate(model, lettered_task(analyses=ANALYSES, **keys), adapter=adapter)
    results = evaluate(
        model, lettered_task(analyses=ANALYSES[1:], **keys), adapter=adapter, output_path="out"
    )
    assert {row["adapter_scale"] for row in results["conditions"] if row["metric"] == "hit_ratio"} == {0}


def test_select_needs_a_clean_reply_on_the_same_weights(model, adapter):
    lettered_task("pick", controls=[ON_THE_BASE])
    task = lettered_task(select={"task": "pick", "metric": "hit", "axis": "strength"})
    with pytest.raises(InputError, match=r"select.*adapter scale 1"):
        evaluate(model, task, adapter=adapter)


@pytest.mark.slow
def test_one_clean_reply_stands_beside_every_repeat(model):
    once = {"name": "clean", "like": "clean", "set": {"repeats": 1}}
    sampled = {"max_gen_toks": 3, "until": [], "temperature": 1, "top_k": 3}
    task = lettered_task(count=8, repeats=3, generation_kwargs=sampled, controls=[once], analyses=ANALYSES)
    results = evaluate(model, task, output_path="results")
    open_documents = sum(not s["scores"]["hit"] for s in results["samples"]["t"] if s["arm"] == "clean")
    counts = {row["n"] for row in results["conditions"] if (row["arm"], row["metric"]) == ("steered", "hit")}
    assert counts == {3 * open_documents}
    assert 0 < open_documents < 8


@pytest.mark.slow
@pytest.mark.parametrize("analysis", ANALYSES[:5])
def test_an_analysis_against_clean_needs_a_clean_arm(model, analysis):
    with pytest.raises(InputError, match="needs the control clean"):
        evaluate(model, lettered_task(controls=["noise"], analyses=[analysis]))


@pytest.mark.parametrize(
    "analysis",
    [
        {"analysis": "discrimination", "metric": "chrf"},
        {"analysis": "correlation", "metrics": ["hit", "chrf"], "across": "strength"},
        {"analysis": "where_clean", "metric": "chrf", "name": "known"},
        {"analysis": "unless_clean", "metric": "chrf"},
    ],
)
def test_an_analysis_of_documents_refuses_a_metric_of_the_whole_corpus(model, analysis):
    task = lettered_task(metric_list=[{"metric": "hit"}, {"metric": "chrf"}], analyses=[analysis])
    with pytest.raises(InputError, match="needs a number for each document"):
        evaluate(model, task)


def test_every_analysis_copes_with_no_scored_trial(model):
    steering = STEERING | {"strength": 3e38}
    task = lettered_task(count=3, steering=steering, controls=["clean", RANDOM, "noise"], analyses=ANALYSES)
    results = evaluate(model, task, output_path="results")
    assert {row["value"] for row in results["conditions"] if row["arm"] == "steered"} == {None}


@pytest.mark.slow
def test_copies_of_documents_change_no_count_interval_or_verdict(model):
    def summary(copies):
        rows = [{"q": f"{'so ' * n}{n}?", "a": "7"} for n in range(8)] * copies
        every = RANDOM | {"spread": False}
        task = lettered_task(
            dataset_path=write("copies.json", rows),
            controls=["clean", every],
            steering=STEERING | {"strength": 0.5},
        )
        results = evaluate(model, task, set={"analyses": [{"analysis": "discrimination", "metric": "hit"}]})
        keys = "n", "n_unscored", "up", "down", "p", "value", "ci_low", "ci_high"
        rows = [row for row in results["differences"] + results["conditions"] if row["arm"] == "steered"]
        (verdict,) = results["verdicts"]
        return [row.get(key) for row in rows if "d_prime" not in row["metric"] for key in keys], verdict

    (figures, verdict), (copied_figures, copied_verdict) = summary(1), summary(3)
    assert copied_figures == pytest.approx(figures)
    assert (copied_verdict["evidence"]["n"], copied_verdict["summary"]) == (8, verdict["summary"])


def test_a_verdict_leaves_out_what_unless_clean_does(model):
    steering = STEERING | {"strength": 0.5}
    results = evaluate(model, lettered_task(steering=steering, controls=["clean", RANDOM], analyses=[UNLESS]))
    (figure,) = (row for row in results["conditions"] if (row["arm"], row["metric"]) == ("steered", "hit"))
    (verdict,) = results["verdicts"]
    assert 0 < verdict["evidence"]["n"] == figure["n"] < 20


def test_a_verdicts_sets_ignore_how_a_value_was_typed(model):
    kinds = ["maths", "maths", "Maths ", "art"] * 3
    rows = write("kinds.json", [{"q": f"{n}?", "a": "7", "kind": kind} for n, kind in enumerate(kinds)])
    task = lettered_task(dataset_path=rows, controls=["clean", "noise"], verdict={"by": "kind"})
    assert {row["set"]: row["evidence"]["n"] for row in evaluate(model, task)["verdicts"]} == {
        "maths": 9,
        "art": 3,
    }


def test_a_verdict_on_copies_of_one_document_has_one_trial(model):
    rows = write("same.json", [{"q": "Again?", "a": "7"}] * 40)
    results = evaluate(
        model, lettered_task(dataset_path=rows, controls=["clean", RANDOM], verdict={"metric": "characters"})
    )
    assert [verdict["evidence"]["n"] for verdict in results["verdicts"]] == [1]
    assert all(
        row["up"] + row["down"] <= row["n"] == 1
        for row in results["differences"]
        if row["arm"] == "steered" and row["against"] == "clean"
    )


def test_an_analysis_refuses_a_tasks_own_scores_that_are_no_numbers(model):
    write(
        "own.py",
        "def score(doc, replies):\n    return {'f1': (1, 1)}\ndef total(items):\n    return len(items)",
    )
    task = lettered_task(count=2, analyses=[{"analysis": "discrimination", "metric": "f1"}])
    keys = (
        "process_results: !function own.score\nmetric_list: [{metric: f1, aggregation: !function own.total}]"
    )
    with pytest.raises(InputError, match="f1 must be a number"):
        evaluate(model, write("own.yaml", f"include: {task}\ntask: own\n{keys}"))
