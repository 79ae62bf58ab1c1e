"""A model with a LoRA adapter that learns. It runs the engine's own batches, with gradients."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, get_peft_model
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from steering_harness.backends.hf.adapters import scaled_adapter
from steering_harness.backends.hf.blocks import Blocks, replaced_forwards
from steering_harness.backends.hf.hardware import onednn_forwards, working_sizes
from steering_harness.backends.hf.loading import NEEDS_ROOM, is_offloaded
from steering_harness.backends.hf.loops import continuation_states
from steering_harness.backends.hf.self_check import SelfCheck
from steering_harness.base.errors import InputError
from steering_harness.base.processes import has_company, summed
from steering_harness.engine.batching import halved
from steering_harness.training.curriculum import TrainingExample
from steering_harness.training.projections import projections_in
from steering_harness.training.schema import TrainingRecipe

WARM_UP_SHARE = 0.05
MAX_GRADIENT_NORM = 1.0

_CHECKED_TOKENS = 256, 512
"""In a row and in a forward, when sharing is tried on the model."""


class Step(NamedTuple):
    examples: Sequence[TrainingExample]
    """Those of one process."""
    size: int
    """How many all processes have."""
    progress: float
    """The share of training that is done."""
    seed: int


class Learner:
    def __init__(
        self, model: PreTrainedModel, blocks_path: str | None, layer: int, recipe: TrainingRecipe
    ) -> None:
        if is_offloaded(model):
            raise InputError(f"training {NEEDS_ROOM}")
        for module in model.modules():
            # bitsandbytes would move these 4-bit layers to a kernel through which no gradient passes.
            if hasattr(module, "support_avx512bf16_for_cpu"):
                vars(module)["support_avx512bf16_for_cpu"] = False
        self._blocks, self._recipe = Blocks(model, blocks_path), recipe
        with torch.no_grad(), self._blocks.attached():
            self._kind = SelfCheck(self._blocks, may_share=True).settled_kind(*_CHECKED_TOKENS)
        lora = recipe.lora
        trained = self._blocks.modules[layer + 1 if lora.blocks == "above" else 0 :]
        self.projections = projections = projections_in(model, trained)
        config = LoraConfig(
            task_type="CAUSAL_LM",
            r=lora.rank,
            lora_alpha=lora.alpha,
            lora_dropout=lora.dropout,
            target_modules=projections.names,
            fan_in_fan_out=any(isinstance(each, Conv1D) for each in trained.modules()),
        )
        self.model: Any = get_peft_model(model, config)
        if projections.has_experts:
            # PEFT shortens the names, and on loading would take `down_proj` to mean the routed experts too.
            self.model.active_peft_config.target_modules = set(projections.names)
        # Only the adapter's own dropout is ever on, so that the base model acts as it does when evaluated.
        self.model.eval()
        self._dropouts = [each for name, each in model.named_modules() if name.endswith("lora_dropout")]
        self.parameters = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.AdamW(self.parameters.values(), weight_decay=0.0, fused=True)
        self._most_examples = sys.maxsize

    def state(self) -> dict[str, Any]:
        """On the CPU, so that any process can take it."""
        optimizer = self.optimizer.state_dict()
        moments = {index: _on_cpu(own) for index, own in optimizer["state"].items()}
        return {"parameters": _on_cpu(self.parameters), "optimizer": optimizer | {"state": moments}}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.model.load_state_dict(state["parameters"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])

    def learn(self, step: Step) -> float:
        """Returns the whole step's loss, and learns only if that is finite. All processes learn the same."""
        # Dropout then draws the same, wherever training resumed.
        torch.manual_seed(step.seed)
        loss = math.nan
        try:
            loss = self._gradients_in_parts(step)
        finally:
            # Even after a failure, since the other processes wait for it.
            loss = self._summed_over_processes(loss)
        if not math.isfinite(loss):
            return loss
        nn.utils.clip_grad_norm_(self.parameters.values(), MAX_GRADIENT_NORM)
        share = min(step.progress / WARM_UP_SHARE, (1 - step.progress) / (1 - WARM_UP_SHARE))
        self.optimizer.param_groups[0]["lr"] = self._recipe.learning_rate * share
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss

    def _gradients_in_parts(self, step: Step) -> float:
        while True:
            starts = range(0, len(step.examples), self._most_examples)
            parts = [step.examples[start : start + self._most_examples] for start in starts]
            try:
                return sum(self.add_gradients(part, step.size) for part in parts)
            except RuntimeError as error:
                self._most_examples = halved(len(parts[0]), error)
                self.optimizer.zero_grad()

    def _summed_over_processes(self, loss: float) -> float:
        """The gradients and the loss travel as one tensor."""
        if not has_company():
            return loss
        parameters = list(self.parameters.values())
        own = [(torch.zeros_like(p) if p.grad is None else p.grad).flatten().cpu() for p in parameters]
        total, *gradients = summed(torch.cat([torch.tensor([loss]), *own])).split([1, *map(len, own)])
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter).to(parameter)
        return float(total)

    def add_gradients(self, examples: Sequence[TrainingExample], step_size: int) -> float:
        """Of their part of the loss, which is the mean over a step's examples of each one's weighted sum."""
        taught, distilled = [x for x in examples if not x.distil], [x for x in examples if x.distil]
        device, rows = self._blocks.device, working_sizes(self._blocks.model).logit_rows // 2
        tokens = torch.tensor([token for x in taught for token in x.request.continuation], device=device)
        weights = [x.weight / step_size for x in (*taught, *distilled) for _ in x.request.continuation]
        total = 0.0
        with self._blocks.attached(), replaced_forwards(onednn_forwards(self.model)):
            targets = list(tokens.split(rows)) if taught else []
            if distilled:
                with torch.no_grad(), scaled_adapter(self.model, 0):
                    targets += self._final_states(distilled).split(rows)
            # PEFT turns them off whenever the adapter is switched.
            for dropout in self._dropouts:
                dropout.train()
            states = self._final_states([*taught, *distilled])
            # Logits are by far the largest tensors, so only a few rows of them exist at a time.
            cut, sizes = states.detach().requires_grad_(), [len(target) for target in targets]
            shares = torch.tensor(weights, device=device).split(sizes)
            for own, target, share in zip(cut.split(sizes), targets, shares, strict=True):
                loss = self._token_losses(own, target).to(device) @ share
                loss.backward()
                total += loss.item()
            states.backward(cut.grad)
        return total

    def _final_states(self, examples: Sequence[TrainingExample]) -> Tensor:
        """[tokens, width]: what predicts each token of each reply."""
        requests = [example.request for example in examples]
        with _quickest_kernels(self._blocks.model, self._blocks.device):
            batch = self._kind(self._blocks, requests, [len(self._blocks) - 1])
            states, nodes = continuation_states(batch, requests)
        return states.take(nodes)

    def _token_losses(self, states: Tensor, target: Tensor) -> Tensor:
        """Cross-entropy against tokens, or the KL divergence from what the base model's states predict."""
        own = self._blocks.logits(states).log_softmax(1)
        if not target.is_floating_point():
            return functional.nll_loss(own, target.to(own.device), reduction="none")
        base = self._blocks.logits(target).log_softmax(1)
        return (base.exp() * (base - own)).sum(1)


def _on_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu() for name, tensor in tensors.items()}


@contextmanager
def _quickest_kernels(model: PreTrainedModel, device: torch.device) -> Iterator[None]:
    with ExitStack() as stack:
        if device.type == "cpu":
            # On short rows, the fused kernel's backward pass is several times slower than the plain one.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if model.dtype == torch.bfloat16:
            # The adapter's weights stay float32, and its products need not.
            stack.enter_context(torch.autocast(device.type, model.dtype))
            stack.enter_context(disable_input_dtype_casting(model))
        yield
