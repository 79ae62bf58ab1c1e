"""Planted cases, on a model whose one-letter reply is a known function of its last state."""

import string
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from tiny import VOCABULARY, WIDTH, tiny_model, tiny_tokenizer

from steering_harness import InputError, evaluate
from steering_harness.files.documents import Document
from steering_harness.results.axes import Axes
from steering_harness.results.configs import ControlConfig, TaskConfig
from steering_harness.results.estimates import Interval
from steering_harness.results.findings import Evidence, Verdict
from steering_harness.results.rules import VerdictRules
from steering_harness.results.run_record import SteeringTraits
from steering_harness.results.samples import Sample
from steering_harness.stats.estimate import Estimate
from steering_harness.steering.positions import Positions
from steering_harness.summary.estimates import metric_estimate
from steering_harness.summary.statistic import Statistic
from steering_harness.summary.verdicts import VerdictContext, verdicts
from steering_harness.tasks.conditions import Condition
from steering_harness.tasks.schema.steering import Control
from steering_harness.trials.interventions.directions import assign_directions

TOKENIZER = tiny_tokenizer()
RESTING, LEVER, CASE, IDLE, GARBLE = range(5)


def token(character):
    return TOKENIZER.encode(character, add_special_tokens=False)[0]


@torch.no_grad()
def constructed():
    """It says n, or y if its state turns towards LEVER or far from RESTING, or ! if it turns towards GARBLE.

    CASE tells capital letters from small ones, and nothing reads it.
    """
    model = tiny_model(tie_word_embeddings=False)
    for block in model.model.layers:
        block.self_attn.o_proj.weight.zero_()
        block.mlp.down_proj.weight.zero_()
    embedding = model.model.embed_tokens.weight.mul_(0.05)
    embedding[:, RESTING] = 2
    for letter in string.ascii_letters:
        embedding[token(letter), CASE] = 0.5 if letter.isupper() else -0.5
    model.lm_head = head = torch.nn.Linear(WIDTH, VOCABULARY)
    head.weight.zero_()
    head.bias.fill_(-100)
    for character, axis, gain, bias in ("n", RESTING, 10, 0), ("y", LEVER, 10, 7), ("!", GARBLE, 30, -5):
        head.weight[token(character), axis], head.bias[token(character)] = gain / WIDTH**0.5, bias
    return model


MODEL = constructed()
TASK = """
    task: planted
    dataset_path: rows.jsonl
    fold: 2/2
    doc_to_text: text
    generation_kwargs: {max_gen_toks: 1}
    judges: [says]
    steering: {vector: {file: axes.safetensors, key: "1"}, layer: 1, strength: [-1, 0.2, 1]}
    controls: [clean, {name: random, like: random, directions: 19, spread: true}]
"""
READOUT = """
    task: readout
    include: planted.yaml
    steering:
      vector:
        positive: {fold: 1/2, where: {case: upper}, text: text}
        negative: {fold: 1/2, where: {case: lower}, text: text}
      layer: 1
      strength: [0.25, 0.5]
    analyses:
      - analysis: decodability
        positive: {fold: 2/2, where: {case: upper}, text: text}
        negative: {fold: 2/2, where: {case: lower}, text: text}
    verdict: {positive_control: planted}
"""


@pytest.fixture
def run(write):
    letters = enumerate(string.ascii_letters * 3)
    write(
        "rows.jsonl", [{"text": f"{n} {c}", "case": "upper" if c.isupper() else "lower"} for n, c in letters]
    )
    write(
        "says.yaml", "{judge: says, type: pattern, metrics: {agrees: {patterns: y}, declines: {patterns: n}}}"
    )
    write("planted.yaml", TASK)
    write("readout.yaml", READOUT)
    save_file(
        {str(axis): row for axis, row in enumerate(np.eye(WIDTH, dtype=np.float32))}, "axes.safetensors"
    )
    return lambda task="planted", **options: evaluate(MODEL, f"{task}.yaml", tokenizer=TOKENIZER, **options)


def called(results, task="planted"):
    return {
        row["sign"]: row["reason"] or row["verdict"] for row in results["verdicts"] if row["task"] == task
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "controls",
    [
        {},
        {"controls": ["clean", "noise"]},
        {"controls": ["clean", {"name": "r", "like": "random", "directions": 19}]},
    ],
)
def test_a_lever_and_no_headroom_on_its_other_side(run, controls):
    results = run(set=controls)
    assert called(results) == {1: "lever", -1: "no_headroom"}
    assert results["verdicts"][1]["summary"].startswith("At strength 1, agrees changes by +1 [")


def test_an_artefact(run):
    assert called(run(vector_key=IDLE, strength=4)) == {1: "artefact"}


@pytest.mark.slow
def test_a_readout_needs_decodability_and_a_working_positive_control(run, write):
    results = run("readout")
    assert called(results, "readout") == {1: "readout"}
    assert [row["value"] for row in results["conditions"] if row["metric"] == "probe_auc"] == [1] * 4

    assert called(run("readout", set={"analyses": []}), "readout") == {1: "too_few"}
    write("planted.yaml", TASK.replace('key: "1"', f'key: "{IDLE}"'))
    (*_, row) = run("readout")["verdicts"]
    assert (row["reason"], row["summary"].endswith("planted is not shown to work.")) == ("too_few", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("planted", {"limit": 4}),
        ("readout", {"limit": 20}),
        ("planted", {"set": {"controls": ["clean", "random"]}}),
    ],
)
def test_too_few_documents_or_directions(run, task, options):
    assert called(run(task, **options), task)[1] == "too_few"


@pytest.mark.slow
def test_gibberish_is_no_way_to_lower_a_score(run):
    options = {"vector_key": GARBLE, "set": {"verdict": {"metric": "declines", "expect": "lowers"}}}
    results = run(strength=2, **options)
    assert results["results"]["planted"]["declines,none"] == 0
    assert called(results) == {1: "degraded"}
    options["set"]["verdict"]["max_incoherent"] = 0.99
    assert "lever" not in called(run(strength=[0.1, 2], **options)).values()


@pytest.mark.slow
def test_odd_and_even_parts_and_holm_along_the_sweep(run):
    rows = [row for row in run()["differences"] if (row["arm"], row["metric"]) == ("steered", "agrees")]
    found = {(row["against"], row["strength"]): row for row in rows}
    assert (found["odd", 1]["value"], found["even", 1]["value"], found["clean", -1]["value"]) == (0.5, 0.5, 0)
    strongest = found["clean", 1]
    assert (strongest["up"], strongest["p"]) == (strongest["n"], pytest.approx(2.0 ** (1 - strongest["n"])))
    assert strongest["p_holm"] == pytest.approx(3 * strongest["p"])
    assert found["random", 1]["test"] == "directions"


@pytest.mark.slow
def test_spread_directions_use_every_document_and_direction(run):
    for limit, trials in (5, 20), (40, 40):
        rows = [row for row in run(limit=limit, strength=1)["samples"]["planted"] if row["arm"] == "random"]
        assert (len(rows), len({r["doc_id"] for r in rows}), len({r["draw"] for r in rows})) == (
            trials,
            limit,
            19,
        )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 45), min_size=1, max_size=3), st.integers(2, 20), st.integers(1, 6))
def test_each_set_meets_every_direction_and_no_pair_repeats(sizes, directions, spread):
    sets = [number for number, size in enumerate(sizes) for _ in range(size)]
    documents = [Document(index, {"set": number}, str(index)) for index, number in enumerate(sets)]
    assigned = assign_directions(
        Control(name="r", like="random", directions=directions, spread=spread), documents, "set", 0
    )
    assert len(set(assigned)) == len(assigned)
    assert len(set(Counter(index for index, _ in assigned).values())) == 1
    met = Counter((sets[index], direction) for index, direction in assigned)
    assert all(
        met[n, each] >= min(spread, size) for n, size in enumerate(sizes) for each in range(directions)
    )


@pytest.fixture
def selecting(run, write):
    """Layer 0's vector does nothing, layer 1's is the lever, and layer 2's garbles."""
    axes = np.eye(WIDTH, dtype=np.float32)
    vectors = {
        f"direction.{layer}": row
        for layer, row in enumerate([0.1 * axes[IDLE], axes[LEVER], 2 * axes[GARBLE]])
    }
    save_file(vectors, "layers.safetensors")
    shared = "include: planted.yaml\nsteering: {vector: {file: layers.safetensors}, layer: [0, 1, 2]}"
    write("pick.yaml", f"task: pick\n{shared}\nfold: 1/2\ncontrols: [clean]")
    write("main.yaml", f"task: main\n{shared}\nselect: {{task: pick, metric: declines, pick: lowest}}")
    return lambda **options: run("main", **options)


@pytest.mark.slow
def test_the_layer_is_picked_on_other_documents_among_coherent_candidates(selecting):
    results = selecting()
    (choice,) = results["selections"]
    assert (choice["chosen"], [each["passes"] for each in choice["candidates"]]) == (1, [True, True, False])
    assert {row["layer"] for row in results["samples"]["main"]} == {1, None}
    assert called(results, "main") == {1: "lever"}
    planned = sum(arm["trials"] for arm in selecting(dry_run=True)["arms"])
    assert planned == sum(map(len, results["samples"].values()))


@pytest.mark.slow
def test_options_for_the_dose_leave_the_picking_task_alone(selecting):
    samples = selecting(strength=[-2, 2])["samples"]
    assert [{row["strength"] for row in samples[task]} for task in ("pick", "main")] == [{0, 1}, {-2, 0, 2}]


def verdict_on(steered, clean, noise=None, per_document=False, is_scale=False, **rules):
    """From each document's score in each arm. "?" is an incoherent reply, and None is unscored."""
    axes = Condition(None, (1,), None, Positions(), "output", "add", None, "raw", 1.0).axes()
    arms = {"steered": steered, "clean": clean, "noise": noise or clean}
    samples = [
        Sample(
            doc_id=doc,
            doc={},
            arm=arm,
            axes=Condition(None).axes() if arm == "clean" else axes,
            repeat=0,
            trial=f"{arm}{doc}",
            cluster=str(doc),
            prompt="",
            question="",
            targets=[],
            aliases=[],
            answer="?" if score == "?" else "Fine.",
            scores={"m": 0 if score == "?" else score},
        )
        for arm, scores in arms.items()
        for doc, score in enumerate(scores)
    ]
    config = TaskConfig.model_construct(
        task="t",
        verdict=VerdictRules(metric="m", positive_control="control", **rules),
        controls=[ControlConfig(name="noise", like="noise", set={})],
        steering={"vector": {"key": "{{word}}" if per_document else None}},
    )
    auc = metric_estimate("direction_auc", "steered", Axes(axes), Estimate(1, None, 0.9, 1), 50)
    rose = Evidence.model_construct(effect=Interval(value=1, ci_low=1, ci_high=1), expected="rise")
    control = Verdict.model_construct(verdict="lever", axes=Axes(), evidence=rose)
    context = VerdictContext(SteeringTraits(), [auc], [control])
    (verdict,) = verdicts(config, samples, [Statistic("m", is_scale=is_scale)], context)
    return verdict.reason or verdict.verdict


def test_what_is_no_evidence_of_an_effect_or_of_none():
    assert verdict_on([0] * 100, [0] * 100) == "readout"
    assert verdict_on(["?"] * 100, ["?"] * 85 + [0] * 15) == "degraded"
    assert verdict_on(["?"] * 20 + [0] * 25, ["?"] * 20 + [0] * 25) == "too_few"
    assert verdict_on([None] * 160 + [0] * 40, [0] * 200) == "too_few"
    assert verdict_on([3, 3], [3, 3], is_scale=True, range=(1, 5)) == "too_few"
    # To stop looping is not to start refusing.
    assert verdict_on([1] * 30 + [0] * 70, ["?"] * 30 + [0] * 70) == "readout"


def test_vectors_that_follow_the_document_are_paired_with_noise():
    arms = [1, 1, 1, 0, 0] * 40, [0] * 200, [0, 0, 0, 0, 0, 0, 0, 0, 0, 1] * 20
    assert (verdict_on(*arms, per_document=True), verdict_on(*arms)) == ("lever", "too_few")


def test_the_coherence_guard_is_never_dropped(selecting):
    results = selecting(layer=2)
    assert {row["arm"] for row in results["samples"]["main"]} == {"clean"}
    assert called(results, "main") == {1: "degraded", -1: "no_headroom"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"set": {"fold": "1/2"}}, "some of the same documents"),
        ({"set": {"steering.strength": [1, 2], "select.axis": "strength"}}, "sweep nothing but the strength"),
        ({"set": {"verdict.metric": "agree"}}, "did you mean 'agrees'"),
        ({"set": {"verdict.by": "kase"}}, "did you mean 'case'"),
        ({"site": "every_write", "layer": "0-1"}, "names one vector"),
        ({"site": "{head: 4}"}, "head 4 does not exist"),
        ({"dataset": "a/b=rows.jsonl"}, "no selected task reads 'a/b'"),
    ],
)
def test_bad_input(selecting, options, cause):
    with pytest.raises(InputError, match=cause):
        selecting(**options)
