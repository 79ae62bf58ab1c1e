"""Gradients through the engine's shared batches, against a plain hook that takes one example at a time."""

from contextlib import nullcontext

import oracle
import pytest
import torch
from learners import EXAMPLES, learner_for
from tiny import CONFIGS, tiny_model

from steering_harness.training import learner as learner_module

pytestmark = pytest.mark.slow


def plain_loss(model, example):
    request = example.request
    tokens, start = [*request.prompt, *request.continuation[:-1]], len(request.prompt)

    def predictions(is_base):
        with model.disable_adapter() if is_base else nullcontext():
            logits, _ = oracle.forward.__wrapped__(model, tokens, start, request.intervention)
        return logits[start - 1 :].log_softmax(-1)

    if example.distil:
        base = predictions(True).detach()
        return torch.nn.functional.kl_div(predictions(False), base, reduction="sum", log_target=True)
    return -sum(row[token] for row, token in zip(predictions(False), request.continuation, strict=True))


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("blocks", ["above", "all"])
@pytest.mark.parametrize("architecture", sorted(set(CONFIGS) - {"mamba"}))
def test_loss_and_gradients_equal_a_plain_loop(architecture, blocks, monkeypatch):
    few_rows = learner_module.working_sizes(tiny_model())
    monkeypatch.setattr(learner_module, "working_sizes", lambda _: type(few_rows)(1024, 1024, 8))
    learner = learner_for(architecture, blocks)
    loss = learner.add_gradients(EXAMPLES, len(EXAMPLES))

    expected = sum(example.weight * plain_loss(learner.model, example) for example in EXAMPLES) / len(
        EXAMPLES
    )
    parameters = list(learner.parameters.values())
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    for parameter, gradient in zip(parameters, torch.autograd.grad(expected, parameters), strict=True):
        torch.testing.assert_close(parameter.grad, gradient, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("blocks", "trained"), [("above", {2, 3}), ("all", {0, 1, 2, 3})])
def test_every_projection_of_the_chosen_blocks_is_trained(blocks, trained):
    names = [name.split(".") for name in learner_for("llama", blocks).parameters]
    assert {int(name[4]) for name in names} == trained
    assert {name[6] for name in names} == {f"{x}_proj" for x in ("q", "k", "v", "o", "gate", "up", "down")}
