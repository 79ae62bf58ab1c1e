"""A user's operator, against a plain hook that applies it one token at a time."""

import json
import subprocess
import sys
from functools import partial
from importlib.metadata import EntryPoint
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import oracle
import pytest
import torch
from tiny import BOS, EOS, WIDTH, engine_for, tiny_model, tiny_tokenizer

from steering_harness import InputError, SteeredLM, evaluate, search
from steering_harness.backends.scripted import ScriptedBackend
from steering_harness.engine.requests import Generate, Score
from steering_harness.plugins.function import GivenObject
from steering_harness.steering.checked_operator import CheckedOperator
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.operators import OPERATORS, Operator

MODEL, TOKENIZER = tiny_model(), tiny_tokenizer()
VECTOR = np.random.default_rng(0).standard_normal(WIDTH, dtype=np.float32)
PROMPT, ANSWER = TOKENIZER.encode("Say it"), TOKENIZER.encode(" now", add_special_tokens=False)
TEXTS = ["The kettle is on.", "Seven geese flew south.", "Why not?"]
CAP = """
def cap(states, vectors, strengths):
    unit = vectors / vectors.norm(dim=-1, keepdim=True)
    return states - ((states * unit).sum(-1, keepdim=True) - strengths).clamp(min=0) * unit
"""


def cap(states, vectors, strengths):
    unit = vectors / vectors.norm(dim=-1, keepdim=True)
    return states - ((states * unit).sum(-1, keepdim=True) - strengths).clamp(min=0) * unit


def add(states, vectors, strengths, factor=1):
    return states + factor * strengths * vectors


def plugin(function):
    return OPERATORS.resolve(GivenObject(function))


def steering(function, strength, layers=(1,)):
    return Intervention(dict.fromkeys(layers, VECTOR), strength, operator=plugin(function))


def likelihood(function, strength):
    return pytest.approx(
        [oracle.log_likelihood(MODEL, PROMPT, ANSWER, steering(function, strength))[0]], abs=2e-3
    )


@pytest.fixture
def run(one_question):
    def run_task(operator, strength=1, layer=1, changes=None, **options):
        changes = {"steering.calibration.texts": TEXTS} | (changes or {})
        given = {"vector": VECTOR, "layer": layer, "operator": operator, "strength": strength, "set": changes}
        return evaluate(MODEL, "t.yaml", tokenizer=TOKENIZER, **given, **options)

    return run_task


def test_shipped_digests_are_those_of_released_caches():
    vectors = {1: np.arange(4, dtype=np.float32)}
    released = "54bd86d7526b60d79ea5660ea1ce2ec593ed80cbe4c5aa4cb38a5720ba34bbde"
    assert Intervention(vectors, 2, operator="clamp").digest == released


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_it_shares_a_batch_with_shipped_ones(architecture):
    model, prompt = tiny_model(architecture), (BOS, 5, 17, 80, 33)
    steerings = [
        steering(cap, -2, (0, 2)),
        steering(cap, 0),
        steering(add, 1),
        Intervention({1: VECTOR}),
        None,
    ]
    with engine_for(model) as engine:
        replies = engine.run([Generate(prompt, 4, intervention=each) for each in steerings])
    assert replies == [oracle.greedy(model, prompt, 4, each, {EOS}) for each in steerings]


class Learned(torch.nn.Module):
    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.linear = torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, states, vectors, strengths):
        return states + strengths * self.linear(states)


def test_objects_with_one_name_are_told_apart_in_every_arm(run):
    halved, other = (lambda s, v, a: s + a * v / 2), (lambda s, v, a: s - a * v)
    named = {"add#2": add, "add#3": partial(add, factor=3), "lambda": halved, "Learned": Learned(0)}
    named["Learned#2"] = Learned(1)
    controls = [{"name": "other", "set": {"steering.operator": [other, halved]}}, "random"]
    rows = run(["add", *named.values()], changes={"controls": controls})["samples"]["t"]
    labels = {
        arm: [row["operator"] for row in rows if row["arm"] == arm] for arm in ("steered", "other", "random")
    }
    assert labels["steered"] == list(dict.fromkeys(labels["random"])) == ["add", *named]
    assert labels["other"] == ["lambda#2", "lambda"]
    for row in rows:
        if row["arm"] != "random":
            function = (named | {"add": add, "lambda#2": other})[row["operator"]]
            assert row["loglikelihoods"] == likelihood(function, 1)


@pytest.mark.slow
def test_a_file_s_code_decides_what_the_cache_holds(run, write):
    def computed(source):
        write("mine.py", source)
        results = run(["!function mine.cap", "add"], [-1, -2])
        assert [row["operator"] for row in results["samples"]["t"]] == ["mine.cap"] * 2 + ["add"] * 2
        return results["run"]["requests_computed"]

    assert [computed(each) for each in (CAP, f"# A comment\n{CAP}", CAP.replace("min=0", "min=1"))] == [
        4,
        0,
        2,
    ]


def test_by_entry_point(run, write, monkeypatch):
    write("their_package.py", CAP)
    monkeypatch.syspath_prepend(Path.cwd())
    entry = EntryPoint("their_cap", "their_package:cap", "steering_harness")
    monkeypatch.setattr("steering_harness.plugins.registry.installed", lambda: [entry])
    results = run("their_cap", -1)
    (row,) = results["samples"]["t"]
    assert results["configs"]["t"]["steering"]["operator"][0].startswith("their_cap (")
    del sys.modules["their_package"]
    assert (row["operator"], row["loglikelihoods"]) == ("their_cap", likelihood(cap, -1))


@pytest.mark.slow
def test_an_edit_to_a_module_that_it_imports_is_recorded(run, write):
    write("mine.py", "import helper\n\ndef push(s, v, a):\n    return s + helper.GAIN * a * v\n")

    def recorded(gain):
        write("helper.py", f"GAIN = {gain}")
        controls = [{"name": "other", "set": {"steering.operator": "!function mine.push"}}]
        config = run("!function mine.push", changes={"controls": controls})["configs"]["t"]
        (own,) = config["steering"]["operator"]
        assert config["controls"][0]["set"] == {"steering.operator": own}
        return own

    assert recorded(1) == recorded(1) != recorded(20)


def test_a_search_steers_with_it(write):
    def reply(asked):
        return (
            "I like my cats." if asked.strength > 1 and asked.intervention.plugin.name == "cap" else "Hello."
        )

    given = {"vector": {1: VECTOR}, "operator": cap, "strength": [1, 2], "prompt": "Hi", "pattern": "cats"}
    (found,) = search(ScriptedBackend(reply=reply, width=WIDTH), **given)
    assert (found["status"], found["strength"]) == ("found", 2)


UNDER_TORCHRUN = """
    import json, sys
    import numpy as np
    from steering_harness import evaluate

    def halved(states, vectors, strengths):
        return states + strengths * vectors / 2

    operators = ["!function mine.cap", halved, lambda s, v, a: s - a * v, lambda s, v, a: s + a * v]
    steering = {"vector": np.load("v.npy"), "layer": 1, "operator": operators, "strength": -2}
    results = evaluate(sys.argv[1], "t.yaml", **steering)
    if results:
        values = [row["loglikelihoods"] for row in results["samples"]["t"]]
        with open("seen.json", "w") as file:
            json.dump([results["run"]["processes"], values], file)
"""


@pytest.mark.slow
def test_other_processes_receive_it(one_question, write, tiny_folder):
    np.save("v.npy", VECTOR)
    write("mine.py", CAP)
    launcher = sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"
    script = write("script.py", UNDER_TORCHRUN)
    subprocess.run([*launcher, "--nproc_per_node", "2", script, tiny_folder], check=True, timeout=300)
    expected = [likelihood(cap, -2), likelihood(add, -1), likelihood(add, 2), likelihood(add, -2)]
    assert json.loads(Path("seen.json").read_text()) == [2, expected]


class Resting(Operator):
    rests_at_zero = True
    takes_norm_scale = True

    def __call__(self, states, vectors, strengths):
        return states + strengths * vectors

    def fault(self, strength):
        return "too strong" if strength > 5 else None


def test_strength_zero_is_the_clean_trial_only_if_it_says_so(run):
    def floor(states, vectors, strengths):
        return cap(states, -vectors, strengths)

    capped, resting, clean = run([floor, Resting], 0, changes={"controls": ["clean"]})["samples"]["t"]
    assert capped["trial"] != resting["trial"] == clean["trial"]
    assert capped["loglikelihoods"] == likelihood(floor, 0) != clean["loglikelihoods"]


def test_the_long_form_declares_its_norm_scale_and_its_strengths(run):
    (row,) = run(Resting(), norm_scale=2)["samples"]["t"]
    assert row["loglikelihoods"] == likelihood(lambda *given: 2 * add(*given), 1)
    with pytest.raises(InputError, match="operator Resting: too strong"):
        run(Resting, 6)


def test_inputs_may_be_edited_in_place(run):
    def in_place(states, vectors, strengths):
        states += vectors.mul_(strengths)
        vectors.zero_(), strengths.zero_()
        return states

    own, shipped = run([in_place, "add"], 2)["samples"]["t"]
    assert own["loglikelihoods"] == pytest.approx(shipped["loglikelihoods"], abs=1e-4)
    assert own["achieved"] == pytest.approx(shipped["achieved"], abs=1e-5)


def test_a_steered_model_follows_a_module_that_is_trained(write):
    module = Learned(0)
    with SteeredLM(MODEL, TOKENIZER, vector=VECTOR, layer=1, operator=module) as model:
        for _ in range(2):
            ((value, _),) = model.loglikelihood([SimpleNamespace(args=("Say it", " now"))])
            assert [value] == likelihood(module, 1)
            torch.nn.init.ones_(module.linear.bias)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda s, v, a: 1 / 0, r"raised ZeroDivisionError.*test_own_operators.py:\d+"),
        (lambda s, v, a: s @ v[:, :3].T, "raised RuntimeError"),
        (lambda s, v, a: None, "returned NoneType"),
        (lambda s, v, a: s.long(), "returned torch.int64"),
        (lambda s, v, a: s[0], r"returned shape \[32\]"),
        (lambda s, v, a: s.log(), "returned NaN or infinity, at strength 1"),
        (lambda s, v, a: s / 0, "returned NaN or infinity"),
        (lambda s, v, a: s + s.mean(0), "mixes rows"),
        (lambda s, v: s, r"must be a function of \(states, vectors, strengths\)"),
    ],
)
def test_a_fault_names_it_and_is_never_cached(run, function, cause):
    for _ in range(2):
        with pytest.raises(InputError, match=f"operator lambda.*{cause}"):
            run(function)


def test_running_out_of_memory_halves_the_batch(capsys):
    def hungry(states, vectors, strengths):
        if len(states) > 12:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return add(states, vectors, strengths)

    steerings = [steering(hungry, strength) for strength in (1, 2, 3, 4)]
    with engine_for(MODEL) as engine:
        answers = engine.run([Score(tuple(PROMPT), tuple(ANSWER), intervention=each) for each in steerings])
    assert "Memory ran out" in capsys.readouterr().err
    assert [answers[3].log_probability] == likelihood(add, 4)


def checked_calls(function, seed, sizes=(40, 3, 1, 1, 3), width=WIDTH):
    """The first token's state is far longer than the others, as in a real model."""
    random, operator = torch.Generator().manual_seed(seed), CheckedOperator(plugin(function))
    for size in sizes:
        states, vectors = torch.randn(2, size, width, generator=random)
        states[0] *= 100 if size > 10 else 1
        operator(states, vectors[:1].expand_as(states), 1 + torch.arange(size)[:, None] % 2 * 1.0)


def switching(calls):
    counter = count()
    return lambda s, v, a: s + a * v * (next(counter) >= calls)


def latching():
    kept = {}
    return lambda s, v, a: s + a * kept.setdefault("mean", s.mean(0))


MIXING = {
    "mean": lambda s, v, a: s + 0.01 * s.mean(0),
    "cumsum": lambda s, v, a: s + v.cumsum(0),
    "roll": lambda s, v, a: s + s.roll(1, 0),
    "count": lambda s, v, a: s + v / len(s),
    "index": lambda s, v, a: s + v * (torch.arange(len(s)) == len(s) - 1)[:, None],
    "decoding": lambda s, v, a: s + v * (len(s) == 1),
    "max": lambda s, v, a: s + v * s.abs().max(),
    "norm": lambda s, v, a: s + v * s.norm(),
    "first vector": lambda s, v, a: s + a * v[0],
    "first strength": lambda s, v, a: s + a[0] * v,
    "largest strength": lambda s, v, a: s + a.max() * v,
    "any large value": lambda s, v, a: s + v * (s.abs().max() > 50),
    "large rows only": lambda s, v, a: torch.where(s.norm(dim=1, keepdim=True) > 50, s.mean(0), s),
    "above the median": lambda s, v, a: s + v * (s[:, :1] > s[:, :1].median()),
    "random": lambda s, v, a: s + 0.01 * torch.randn_like(s),
    "dropout": lambda s, v, a: s + torch.nn.functional.dropout(v, 0.05),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MIXING)
def test_mixing_and_randomness_are_caught_in_one_call(name):
    for seed in range(20):
        with pytest.raises(InputError, match="be random" if name in ("random", "dropout") else "mixes rows"):
            checked_calls(MIXING[name], seed, [40])


@pytest.mark.parametrize("name", ["mean", "cumsum", "count", "max", "first vector"])
def test_mixing_is_caught_in_a_batch_of_one_token(name):
    with pytest.raises(InputError, match="mixes rows"):
        checked_calls(MIXING[name], 0, [1])


@pytest.mark.parametrize("calls", range(1, 16))
def test_a_change_at_any_call_is_caught(calls):
    with pytest.raises(InputError, match=r"earlier calls|between calls"):
        checked_calls(switching(calls), 0)


def test_state_that_is_set_once_is_pointed_out(capsys):
    checked_calls(cap, 0)
    assert capsys.readouterr().err == ""
    checked_calls(latching(), 0)
    assert "operator lambda changed its own" in capsys.readouterr().err


MATRIX = torch.randn(512, 512, generator=torch.Generator().manual_seed(0)) / 512**0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda s, v, a: s + a * (s @ MATRIX).tanh() @ MATRIX,
        lambda s, v, a: s + a * (s.bfloat16() @ MATRIX.bfloat16()),
        lambda s, v, a: s + v * (s @ MATRIX)[:, :1].gt(0),
        lambda s, v, a: s.double() - (s.double() @ MATRIX.double()),
        *(OPERATORS.resolve(name).value for name in ("rotate", "ablate_renorm", "add_renorm", "clamp")),
    ],
)
def test_rounding_is_not_taken_for_mixing(function):
    for seed in range(20):
        checked_calls(function, seed, width=512)


def test_a_state_that_rounding_puts_on_either_side_of_a_threshold_is_accepted():
    def gate(states, vectors, strengths):
        rounding = 1e-7 if len(states) > 4 else -1e-7
        return states + vectors * (states[:, :1] + rounding > strengths)

    states, vectors = torch.randn(2, 6, WIDTH, generator=torch.Generator().manual_seed(0))
    states[:, 0] = 0.5
    result = CheckedOperator(plugin(gate))(states, vectors, torch.full((6, 1), 0.5))
    assert torch.equal(result, states + vectors)


def test_states_that_overflowed_earlier_are_not_its_fault():
    states = torch.tensor([[1.0, 2], [torch.nan, 0], [1e38, 0]])
    result = CheckedOperator(plugin(lambda s, v, a: 10 * s))(states, torch.ones(3, 2), torch.ones(3, 1))
    assert result[0].tolist() == [10, 20]


def measured(function, strength, layers=(1,)):
    edits, divergences = [], []
    for tokens in map(TOKENIZER.encode, TEXTS):
        clean = oracle.forward(MODEL, tokens, len(tokens))[0].log_softmax(-1)
        logits, _ = oracle.forward(
            MODEL, tokens, len(tokens), steering(function, strength, layers), edits=edits
        )
        divergences += (clean.exp() * (clean - logits.log_softmax(-1))).sum(1).tolist()
    return {"concept_score": oracle.achieved(edits)[0], "kl": np.mean(divergences)}


def calibrated(run, function, kind, goals):
    """The strengths, each of which the plain hook shows to meet its goal."""
    rows = run(function, {kind: goals})["samples"]["t"]
    for row in rows:
        goal = abs(row["strength"]) if kind == "kl" else row["strength"]
        assert measured(function, row["achieved"]["coefficient"])[kind] == pytest.approx(goal, abs=3e-3)
    return {row["strength"]: row["achieved"]["coefficient"] for row in rows}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "goals"), [("kl", [-0.2, 0.2]), ("concept_score", [-0.3, 0.4])])
def test_a_copy_of_add_is_calibrated_as_add_is(run, kind, goals):
    shipped = {
        row["strength"]: row["achieved"]["coefficient"] for row in run("add", {kind: goals})["samples"]["t"]
    }
    assert calibrated(run, add, kind, goals) == pytest.approx(shipped, rel=0.02)


def test_no_divergence_is_where_it_changes_nothing(run):
    assert calibrated(run, lambda s, v, a: s + (a - 2) * v, "kl", [0]) == {0: 2}


@pytest.mark.slow
def test_a_cap_is_calibrated_the_one_way_that_it_goes(run, capsys):
    strengths = calibrated(run, cap, "kl", [-0.1, 0.1])
    assert strengths[0.1] == strengths[-0.1]
    assert "by lowering the strength" in capsys.readouterr().err
    assert list(calibrated(run, cap, "concept_score", [-0.4, 0.9])) == [-0.4]


@pytest.mark.slow
def test_a_rest_far_from_zero_is_found(run):
    strengths = calibrated(run, lambda s, v, a: s + (a - 33) * v, "kl", [-0.1, 0.1])
    assert strengths[-0.1] < 33 < strengths[0.1]


@pytest.mark.slow
def test_of_several_strengths_the_mildest_is_taken_and_the_user_told(run, capsys):
    for kind in "kl", "concept_score":
        (strength,) = calibrated(run, lambda s, v, a: s + 4 * a.sin() * v, kind, [0.3]).values()
        assert 0 < strength < np.pi / 2
        assert "several strengths" in capsys.readouterr().err


def test_strengths_at_which_it_is_undefined_are_not_tried(run):
    assert list(calibrated(run, lambda s, v, a: s + a.sqrt() * v, "kl", [-0.2, 0.2])) == [0.2]


@pytest.mark.slow
def test_a_goal_that_it_jumps_over_is_out_of_reach(run):
    with pytest.raises(InputError, match="within reach"):
        run(lambda s, v, a: s + 20 * (a > 1) * v, {"kl": [0.01]})
