"""The output folder: a checkpoint while training runs, and then the adapter and its record."""

import tempfile
from pathlib import Path
from pickle import UnpicklingError

import torch

from steering_harness.engine import training_record
from steering_harness.engine.training_record import TrainingRecord, read_record
from steering_harness.errors import InputError
from steering_harness.training.learner import Learner

_CHECKPOINT = "checkpoint.pt"


class AdapterFolder:
    """Holds one training run, named by `identity`, and never overwrites another."""

    def __init__(self, path: Path, identity: str) -> None:
        self.path, self._identity = path, identity
        self._checkpoint = path / _CHECKPOINT
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            raise InputError(f"cannot write an adapter in {path}: {error.strerror}") from error
        self.finished = read_record(path)
        self._saved = None
        if self.finished:
            owner = self.finished.provenance.get("identity")
        elif self._checkpoint.exists():
            try:
                self._saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            except (EOFError, OSError, RuntimeError, UnpicklingError) as error:
                raise InputError(f"{self._checkpoint} is damaged: delete it to start again") from error
            owner = self._saved.get("identity")
        else:
            owner = (
                None if {"adapter_config.json", "README.md"} & {p.name for p in path.iterdir()} else identity
            )
        if owner != identity:
            raise InputError(
                f"{path} holds other files, or training with another model, recipe, seed or dtype: "
                "choose another --output_path"
            )

    def resume(self, learner: Learner) -> int:
        """The number of steps already taken."""
        saved, self._saved = self._saved, None
        if saved is None:
            return 0
        learner.model.load_state_dict(saved["parameters"], strict=False)
        learner.optimizer.load_state_dict(saved["optimizer"])
        return int(saved["step"])

    def checkpoint(self, learner: Learner, step: int) -> None:
        state = {"parameters": learner.parameters, "optimizer": learner.optimizer.state_dict()}
        partial = self._checkpoint.with_suffix(".partial")
        torch.save({"identity": self._identity, "step": step, **state}, partial)
        partial.replace(self._checkpoint)

    def finish(self, learner: Learner, record: TrainingRecord) -> None:
        """The record comes before the configuration, so no adapter can be loaded without it."""
        with tempfile.TemporaryDirectory(dir=self.path) as staging:
            learner.model.save_pretrained(staging)
            Path(staging, training_record.FILE).write_text(record.model_dump_json(indent=1), encoding="utf-8")
            for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == "adapter_config.json"):
                file.replace(self.path / file.name)
        self._checkpoint.unlink()
