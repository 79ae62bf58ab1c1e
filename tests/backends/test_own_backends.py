"""A user's back end: as an object, and by the name that an installed package gives it."""

import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from scripted import chat_task, random_model, saved, scoring_task

from steering_harness import InputError, evaluate, train
from steering_harness.backends import open_backend
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import GivenModelArgs, ModelArgs
from steering_harness.engine.requests import AS_LOADED, Capture, Generate, Head, ModelVariant, Watch
from steering_harness.plugins import registry

UNIFORM = """
from contextlib import nullcontext

from steering_harness import InputError
from steering_harness.backends.scripted import byte_tokenizer
from steering_harness.engine.backend import Backend, Executor
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.model_info import ModelDescription, ModelInfo
from steering_harness.engine.requests import Generate, Likelihood, Observation


class UniformArgs(ModelArgs):
    cost: float = 1.0


class Uniform(Backend, Executor):
    Args = UniformArgs

    def __init__(self, args):
        shape = ModelDescription("uniform", block_count=2, head_count=1, width=4, vocabulary_size=257)
        self.info = ModelInfo(shape, byte_tokenizer(), args, name="uniform", revision=str(args.cost))

    @classmethod
    def open(cls, args, cache):
        return cls(args)

    def check(self, request):
        if isinstance(request, Generate):
            raise InputError("the uniform back end cannot generate")

    def loaded(self, max_rows, sharing):
        return nullcontext(self)

    def run(self, requests, variant, advance):
        for request in requests:
            total = -self.info.args.cost * len(request.continuation)
            yield {request: Observation(Likelihood(total, False))}
"""
ANSWER = "total = -self.info.args.cost * len(request.continuation)"


@pytest.fixture
def install(write, monkeypatch):
    """Installs the module, with some of its text replaced, and returns it."""
    points = [
        EntryPoint(n, f"theirs:{v}", "steering_harness")
        for n, v in [("uniform", "Uniform"), ("odd", "byte_tokenizer")]
    ]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    registry.installed.cache_clear()

    def installed(old="", new=""):
        write("site/theirs.py", UNIFORM.replace(old, new))
        monkeypatch.syspath_prepend("site")
        sys.modules.pop("theirs", None)
        return __import__("theirs")

    yield installed
    registry.installed.cache_clear()
    sys.modules.pop("theirs", None)


def scored(model, **options):
    results = evaluate(model, scoring_task(), **options)
    return results["samples"]["t"][0]["loglikelihoods"], results["run"]


def test_a_named_back_end_takes_its_own_arguments_and_its_command_repeats_the_run(install):
    install()
    likelihoods, run = scored("uniform", model_args="cost=3,pretrained=x")
    assert likelihoods == [-6]
    assert run["command"].startswith("steer-eval --model uniform --tasks t.yaml")
    assert '"cost": "3"' in run["command"]
    assert '"pretrained": "x"' in run["command"]


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        ("uniform", {"cots": 3}, "unknown key 'cots'; did you mean 'cost'"),
        ("uniform", {"cost": "dear"}, "cost: should be a valid number"),
        ("scripted", {"cost": 3}, "unknown key 'cost'"),
        ("some/model", {"cost": 3}, "unknown key 'cost'"),
        ("some/model", {"pretrained": "other"}, "pretrained= goes with a back end"),
        ("odd", {}, "back end odd: it must be a subclass of Backend"),
    ],
)
def test_a_name_and_its_arguments_are_checked_together(install, model, given, message):
    install()
    with pytest.raises(InputError, match=message):
        open_backend(model, GivenModelArgs(**given))


def test_a_models_folder_comes_before_a_back_end_of_its_name(write):
    assert open_backend(saved(*random_model(), "scripted"), ModelArgs()).info.model_type == "gpt2"
    assert open_backend(Path("scripted"), ModelArgs()).info.model_option == "scripted"


def test_an_object_takes_no_arguments_and_no_command_names_it(install):
    theirs = install()
    backend = theirs.Uniform(theirs.UniformArgs())
    likelihoods, run = scored(backend)
    assert (likelihoods, run.get("command")) == ([-2], None)
    with pytest.raises(InputError, match="dtype cannot be set for a back end that is already open"):
        scored(backend, dtype="float16")


def test_editing_its_code_misses_the_cache(install):
    def outcome(*change):
        install(*change)
        likelihoods, run = scored("uniform")
        return *likelihoods, run["requests_computed"]

    assert [outcome(), outcome(), outcome(ANSWER, f"{ANSWER} - 1")] == [(-2, 1), (-2, 0), (-3, 1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (ANSWER, "total = 1 / 0", r"back end Uniform raised ZeroDivisionError.*theirs.py:\d+"),
        ("return cls(args)", "return cls()", "back end uniform raised TypeError"),
        ("return cls(args)", "return None", "back end uniform raised"),
        ("def open(", "def make(", "Uniform cannot be opened by name"),
        ("in requests:", "in requests[1:]:", "back end Uniform answered only 0 of 1 requests"),
        ("Likelihood(total, False)", "total", "back end Uniform raised AttributeError"),
    ],
)
def test_a_fault_in_its_code_names_it(install, old, new, message):
    install(old, new)
    with pytest.raises(InputError, match=message):
        scored("uniform")


@pytest.mark.parametrize(
    ("request_", "answer", "message"),
    [
        (Capture((5, 6), (0,), "none"), "[[1.0] * 4]", r"states of shape \[1, 4\], and not \[1, 2, 4\]"),
        (Generate((5,), 2), "(7, 7, 7)", "a Generate with 3 tokens, and not 1 to 2"),
        (Generate((5,), 2), "(7,), geometry=__import__('numpy').ones(2)", r"geometry of shape \(2,\)"),
    ],
)
def test_an_answer_of_the_wrong_shape_is_refused(install, request_, answer, message):
    theirs = install(ANSWER, f"yield {{request: Observation({answer})}}")
    del theirs.Uniform.check
    with pytest.raises(InputError, match=message):
        Engine(theirs.Uniform(theirs.UniformArgs())).run([request_])


def test_what_it_cannot_do_is_refused_by_name(install):
    theirs = install()
    with pytest.raises(InputError, match="the uniform back end cannot generate"):
        evaluate("uniform", chat_task(), dry_run=True)
    del theirs.Uniform.check
    engine = Engine(open_backend("uniform", ModelArgs()))
    with pytest.raises(InputError, match="cannot ablate attention heads"):
        engine.run([], ModelVariant(1, (Head(0, 0),)))
    with pytest.raises(InputError, match="cannot pause replies"):
        engine.drafts([[Generate((5,), 2, watch=Watch((0,), (0,)))]], AS_LOADED, 1)


def test_training_refuses_a_back_end_without_gradients(write):
    with pytest.raises(InputError, match="gives no gradients"):
        train("scripted", output_path="adapter", recipe="quick")
    assert not Path("adapter").exists()
