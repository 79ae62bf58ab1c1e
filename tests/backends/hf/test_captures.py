"""States at given layers and positions, against a plain hook, and within the memory budget."""

import numpy as np
import oracle
import pytest
from tiny import DEPTH, WIDTH, engine_for, steering, tiny_model

from steering_harness.backends.hf import hardware
from steering_harness.backends.hf.batch import Batch
from steering_harness.base.errors import InputError
from steering_harness.engine import checks
from steering_harness.engine.requests import Capture
from steering_harness.steering.positions import Positions

PROMPT, REPLY, LAYERS = (256, 9, 8, 7, 6), (30, 31, 32), (2, 0, DEPTH - 1)


def states_at(which, **options):
    return Capture(PROMPT, LAYERS, "none", positions=Positions(which), **options)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["llama", "gpt2", "lfm2_hybrid"])
def test_states_at_any_positions_match_a_plain_hook(architecture):
    model = tiny_model(architecture)
    requests = [
        states_at(which, continuation=continuation, intervention=steered)
        for which in ("all", "after_first", "prompt", "last_prompt", "response", (0, -2), (-1, 1))
        for continuation in ((), REPLY, REPLY[:1])
        for steered in (None, steering(positions="response"), steering(1, (0, 2), 2.0, (-3,)))
    ]
    for request, answer in zip(requests, engine_for(model).run(requests), strict=True):
        tokens = PROMPT + request.continuation
        _, states = oracle.forward(model, tokens, len(PROMPT), request.intervention)
        chosen = sorted(oracle.steered_indices(request.positions.which, len(PROMPT), len(tokens)))
        expected = np.stack([states[layer][chosen] for layer in LAYERS])
        assert (answer.dtype, answer.shape) == (np.float32, (len(LAYERS), len(chosen), WIDTH))
        np.testing.assert_allclose(answer, expected, atol=1e-4 * np.abs(expected).max())


def test_pooling_covers_only_the_positions():
    shared = {"positions": Positions((1, 6)), "continuation": REPLY}
    requests = [Capture(PROMPT, LAYERS, pooling, **shared) for pooling in ("none", "last", "mean", "norms")]
    each, last, mean, norms = engine_for(tiny_model()).run(requests)
    np.testing.assert_allclose(last, each[:, 1], atol=1e-5)
    np.testing.assert_allclose(mean, each.mean(1), atol=1e-5)
    np.testing.assert_allclose(norms, np.linalg.norm(each, axis=2), rtol=1e-5)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (states_at((5,)), "position 5 is out of range: the text has 5 tokens"),
        (states_at((-6,), continuation=REPLY), "position -6 is out of range"),
        (states_at(()), "has none at positions"),
        (states_at("thinking"), "no states at positions: thinking"),
        (states_at("all", continuation=(5,) * 252), "plus a continuation of 252 is longer"),
        (states_at("all", continuation=(260,)), "vocabulary lacks"),
        (Capture((9,), (0,), "none", positions=Positions("after_first")), "has none at positions"),
        (Capture(PROMPT, ()), "no layer"),
    ],
)
def test_positions_that_hold_no_state_are_refused(request_, message):
    with pytest.raises(InputError, match=message):
        engine_for(tiny_model()).run([request_])


def test_states_that_the_cache_could_not_hold_are_refused_beforehand(monkeypatch):
    monkeypatch.setattr(checks, "_LARGEST_ANSWER", 4 * len(LAYERS) * WIDTH * 4)
    engine = engine_for(tiny_model())
    engine.check(states_at("after_first"))
    with pytest.raises(InputError, match="fewer layers or positions"):
        engine.check(states_at("all"))


@pytest.mark.slow
@pytest.mark.parametrize("sharing", [True, False])
def test_captured_states_count_against_the_memory_budget(monkeypatch, sharing):
    """The rows share all but a token, so that keys and values alone would let them all into one batch."""
    text, layers, budget, sizes = tuple(range(40)), tuple(range(DEPTH)), 400_000, []
    requests = [Capture((*text, last), layers, "none") for last in range(100)]
    engine, extend = engine_for(tiny_model(), sharing=sharing), Batch.extend
    engine.run([Capture((*text, 200), (0,))])

    def counted(batch, rows, *arguments, **options):
        sizes.append(len(rows) * (batch.layers == layers))
        return extend(batch, rows, *arguments, **options)

    monkeypatch.setattr(hardware, "batch_bytes", lambda _: budget)
    monkeypatch.setattr(Batch, "extend", counted)
    answers = engine.run(requests)
    assert sum(sizes) == 100
    assert 1 < max(sizes) <= budget / 2 / answers[0].nbytes
