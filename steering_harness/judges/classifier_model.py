"""Runs a sequence classifier over whole texts, in batches of similar length."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import Tensor

from steering_harness.backends.hf import hardware
from steering_harness.backends.hf.blocks import replaced_forwards
from steering_harness.backends.hf.loading import device_named, load_weights, pinned
from steering_harness.base.errors import InputError, first_line

Pair = tuple[str, str | None]
"""A text, and the hypothesis to test it against, if any."""

_Window = tuple[int, dict[str, list[int]]]
"""Which pair this is a part of, and the model's inputs."""


class ClassifierModel:
    """Weights load only when there is something to classify."""

    def __init__(self, name: str, revision: str | None, device: str | None) -> None:
        self._name, self._device = name, device_named(device)
        try:
            self.revision, self._access, _ = pinned(name, revision, token=None)
            self._config = transformers.AutoConfig.from_pretrained(name, **self._access)
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **self._access)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open the classifier {name!r}: {first_line(error)}") from error
        self.labels = {str(label).casefold(): int(index) for index, label in self._config.id2label.items()}
        # RoBERTa and its kin keep two of their positions for padding.
        positions = getattr(self._config, "max_position_embeddings", 514) - 2
        stated = self._tokenizer.model_max_length
        self._window = stated if stated <= positions + 2 else positions

    def entailment_columns(self) -> list[int]:
        """The label that stands against entailment, and entailment itself."""
        against = [i for label, i in self.labels.items() if label.startswith(("contradict", "not_entail"))]
        entailment = [i for label, i in self.labels.items() if label.startswith("entail")]
        if len(against) != 1 or len(entailment) != 1:
            raise InputError(
                f"{self._name} is not a zero-shot model: its labels are {', '.join(self.labels)}"
            )
        return against + entailment

    def probabilities(self, logits: Tensor, label: str | None) -> Tensor:
        """In each window, the probability of `label`, or else of the hypothesis."""
        if label is None:
            return logits[:, self.entailment_columns()].softmax(1)[:, 1]
        independent = self._config.problem_type == "multi_label_classification" or len(self.labels) == 1
        return (logits.sigmoid() if independent else logits.softmax(1))[:, self.labels[label.casefold()]]

    def logits(self, pairs: Sequence[Pair]) -> list[Tensor | None]:
        """[windows, labels] for each pair. A long text is read in several windows, and never cut short."""
        windows = [(index, inputs) for index, pair in enumerate(pairs) for inputs in self._windows(*pair)]
        rows = defaultdict(list)
        model = self._model
        with torch.inference_mode(), replaced_forwards(hardware.onednn_forwards(model)):
            for batch in self._batches(windows):
                padded = self._tokenizer.pad([inputs for _, inputs in batch], return_tensors="pt")
                for (index, _), row in zip(batch, model(**padded.to(self._device)).logits.cpu(), strict=True):
                    rows[index].append(row)
        return [torch.stack(rows[index]) if index in rows else None for index in range(len(pairs))]

    def _windows(self, text: str, hypothesis: str | None) -> list[dict[str, list[int]]]:
        # A reply that spells a special token, such as </s>, must stay text.
        options = {"split_special_tokens": True, "verbose": False}
        whole = self._tokenizer(text, hypothesis, **options)
        length = len(whole["input_ids"])
        if length <= self._window:
            return [dict(whole)]
        fixed = length - len(self._tokenizer.encode(text, add_special_tokens=False, **options))
        if fixed > self._window // 2:
            return []
        # Windows of equal size, so that a short remainder does not count as much as a full one.
        count = -(-(length - fixed) // (self._window - fixed))
        size = fixed - (-(length - fixed) // count)
        parts = self._tokenizer(
            text,
            hypothesis,
            truncation="only_first",
            max_length=size,
            return_overflowing_tokens=True,
            **options,
        )
        return [{key: parts[key][i] for key in whole} for i in range(len(parts["input_ids"]))]

    def _batches(self, windows: list[_Window]) -> Iterator[list[_Window]]:
        can_pad = self._tokenizer.pad_token is not None and self._config.pad_token_id is not None
        budget = (1024 if self._device == "cpu" else 16384) if can_pad else 1
        windows.sort(key=lambda window: -len(window[1]["input_ids"]))
        start = 0
        while start < len(windows):
            size = max(1, budget // len(windows[start][1]["input_ids"]))
            yield windows[start : start + size]
            start += size

    @cached_property
    def _model(self) -> Any:
        options = {"dtype": torch.float32, "device_map": self._device, **self._access}
        return load_weights("AutoModelForSequenceClassification", self._name, **options)
