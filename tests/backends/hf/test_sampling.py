"""Sampling against transformers' warpers and the softmax itself, and what a row's reply may depend on."""

import math
from dataclasses import replace

import numpy as np
import oracle
import pytest
import torch
from scipy.stats import chisquare
from tiny import WIDTH, engine_for, steering, tiny_model
from transformers import MinPLogitsWarper, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from steering_harness.backends.hf.sampling import sample, truncate
from steering_harness.engine.requests import NON_FINITE, Generate, Sampling, Score
from steering_harness.steering.intervention import Intervention

PROMPTS = [(5, 6, 7), (5, 6, 7, 8, 9, 10), (9,)]
WARM = Sampling(temperature=0.9, top_p=0.95, top_k=100)


def warped(logits, sampling):
    logits = TemperatureLogitsWarper(sampling.temperature)(None, logits)
    if sampling.top_k:
        logits = TopKLogitsWarper(sampling.top_k)(None, logits)
    return TopPLogitsWarper(sampling.top_p)(None, logits) if sampling.top_p < 1 else logits


def assert_drawn_from(tokens, probabilities):
    counts = np.bincount(tokens, minlength=len(probabilities))
    possible = probabilities > 0
    assert counts[~possible].sum() == 0
    expected = probabilities[possible] / probabilities.sum() * len(tokens)
    assert chisquare(counts[possible], expected).pvalue > 0.001


@pytest.mark.parametrize("top_p", [1.0, 0.97, 0.5, 1e-6])
@pytest.mark.parametrize("top_k", [0, 1, 700, 10**6])
@pytest.mark.parametrize("temperature", [0.3, 1.7])
def test_truncate_matches_the_warpers_of_transformers(temperature, top_k, top_p):
    # From flat to peaked, so that one batch needs every depth of the search for the nucleus.
    spreads = torch.tensor([0.1, 1.0, 3.0, 10.0], dtype=torch.float64)[:, None]
    logits = spreads * torch.tensor(np.random.default_rng(0).standard_normal((4, 10_000)))
    sampling = Sampling(temperature, top_p, top_k)
    assert torch.equal(truncate(logits, sampling), warped(logits, sampling))


@pytest.mark.parametrize("min_p", [0.01, 0.3, 1.0])
def test_min_p_matches_the_warper_of_transformers(min_p):
    logits = torch.tensor(np.random.default_rng(0).standard_normal((4, 1000)))
    expected = MinPLogitsWarper(min_p)(None, warped(logits, WARM))
    assert torch.equal(truncate(logits, replace(WARM, min_p=min_p)), expected)


@pytest.mark.parametrize("size", [2, 9, 11])
def test_sample_follows_the_softmax(size):
    logits = torch.tensor(np.random.default_rng(size).standard_normal(size), dtype=torch.float32)
    # For the larger sizes, this cuts a whole group of the two-step draw.
    logits[3:8] = -math.inf
    tokens = sample(logits.expand(20_000, -1), [np.random.default_rng(0)] * 20_000)
    assert_drawn_from(tokens.numpy(), logits.double().softmax(0).numpy())


@pytest.mark.slow
def test_sampled_replies_follow_the_steered_model():
    model, sampling, steered = tiny_model(), Sampling(1.3, 0.9, 4), steering(positions="response")
    requests = [Generate((5, 6), 2, (), sampling, stream, intervention=steered) for stream in range(2000)]

    def next_token(*reply):
        logits, _ = oracle.forward(model, (5, 6, *reply), 2, steered)
        return warped(logits[-1:], sampling)[0].double().softmax(0).numpy()

    # Both tokens together, which would show random numbers that are used twice.
    first = next_token()
    joint = np.stack([p * next_token(token) if p else 0 * first for token, p in enumerate(first)])
    replies = engine_for(model).run(requests)
    assert_drawn_from([one * len(first) + two for one, two in replies], joint.ravel())


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["llama", "lfm2_hybrid"])
def test_a_sampled_reply_depends_only_on_its_own_row(architecture):
    model = tiny_model(architecture)
    requests = [
        Generate(prompt, 4 + 3 * stream, (), WARM, stream, intervention=steered)
        for prompt in PROMPTS
        for stream in range(2)
        for steered in (None, steering(positions="last_prompt"))
    ]
    engine = engine_for(model)
    alone = [engine.run([request])[0] for request in requests]
    assert len(set(alone)) > len(requests) / 2
    strangers = [
        Generate((5, 6), 9, (), WARM, 1),
        Generate((5, 6, 7), 9),
        Generate((9,), 5, (), Sampling(2.0)),
    ]
    for batch_size in 3, None:
        assert engine_for(model, batch_size=batch_size).run(requests) == alone
        assert engine_for(model, batch_size=batch_size).run(strangers + requests[::-1])[3:] == alone[::-1]


@pytest.mark.slow
@pytest.mark.parametrize("sampling", [None, WARM], ids=["greedy", "sampled"])
@pytest.mark.parametrize(
    ("nothing", "is_edited"),
    [(steering(strength=0.0), False), (Intervention({1: np.zeros(WIDTH, np.float32)}), True)],
    ids=["strength_0", "zero_vector"],
)
def test_adding_nothing_equals_clean(nothing, is_edited, sampling):
    model = tiny_model()
    clean = [Generate(prompt, 10, (), sampling, stream) for stream, prompt in enumerate(PROMPTS)]
    added = [replace(request, intervention=nothing) for request in clean]
    assert all((request.intervention is not None) == is_edited for request in added)
    expected = engine_for(model).run(clean)
    assert engine_for(model).run(added) == expected
    assert engine_for(model).run(added + clean) == expected * 2


@pytest.mark.slow
@pytest.mark.parametrize("sampling", [None, WARM], ids=["greedy", "sampled"])
@pytest.mark.parametrize("architecture", ["llama", "gemma2", "lfm2_hybrid"])
def test_overflow_spoils_only_its_own_row(architecture, sampling):
    model = tiny_model(architecture)
    sound = [Generate(PROMPTS[0], 6, (), sampling, intervention=s) for s in (None, steering())]
    sound.append(Generate(PROMPTS[1], 6, (), sampling))
    spoilt = replace(sound[0], intervention=steering(strength=3e38))
    expected = engine_for(model).run(sound)
    replies = engine_for(model).run([spoilt, *sound])
    assert replies == [(NON_FINITE,), *expected]


def test_overflow_in_mid_reply_keeps_what_came_before():
    model = tiny_model()
    short, long = (oracle.greedy(model, prompt, 5) for prompt in PROMPTS[:2])
    step = next(n for n in range(1, 4) if short[n] not in (*PROMPTS[1], *short[:n], *long))
    model.get_input_embeddings().weight.data[short[step]] = math.nan
    replies = engine_for(model).run([Generate(prompt, 5) for prompt in PROMPTS[:2]])
    assert replies == [(*short[: step + 1], NON_FINITE), long]


def test_overflow_gives_no_likelihood_and_is_never_greedy():
    model = tiny_model()
    # The argmax of a row of NaN is token 0.
    spoilt, sound = Score((5, 6), (0,), intervention=steering(strength=3e38)), Score((5, 6), (0,))
    bad, good = engine_for(model).run([spoilt, sound])
    assert math.isnan(bad.log_probability)
    assert not bad.is_greedy
    assert good.log_probability == pytest.approx(oracle.log_likelihood(model, (5, 6), (0,))[0], abs=1e-4)
