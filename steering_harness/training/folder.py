"""The output folder: a checkpoint while training runs, and then the adapter and its record."""

import io
import tempfile
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError

from steering_harness.base.errors import InputError, RunFailed, first_line
from steering_harness.base.folders import make_writable, write_whole
from steering_harness.engine import training_record
from steering_harness.engine.training_record import TrainingRecord, read_record
from steering_harness.training.learner import Learner

_CHECKPOINT, _CONFIGURATION = "checkpoint.pt", "adapter_config.json"


class AdapterFolder:
    """Holds one training run, named by `identity`, and never overwrites another."""

    def __init__(self, path: Path, identity: str) -> None:
        self.path, self._identity = path, identity
        self._checkpoint = path / _CHECKPOINT
        make_writable(path, "an adapter")
        self._saved = self._read_checkpoint()
        # The checkpoint goes last, so while it is there the adapter may not be whole.
        record = None if self._saved else read_record(path)
        self.is_finished = record is not None and (path / _CONFIGURATION).exists()
        if self._saved:
            owner = self._saved["identity"]
        elif record:
            owner = record.provenance.get("identity")
        else:
            owner = None if any(path.glob("adapter_*")) or (path / "README.md").exists() else identity
        if owner != identity:
            raise InputError(
                f"{path} holds other files, or training with another model, recipe, seed, dtype or "
                "--model_args: choose another --output_path"
            )

    def _read_checkpoint(self) -> dict[str, Any] | None:
        if not self._checkpoint.exists():
            return None
        try:
            saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
        except (EOFError, OSError, RuntimeError, UnpicklingError):
            saved = None
        if not isinstance(saved, dict) or "identity" not in saved:
            raise InputError(f"{self._checkpoint} is damaged, or is not one of ours: move it to start again")
        return saved

    def resume(self, learner: Learner) -> int:
        """The number of steps already taken."""
        saved, self._saved = self._saved, None
        if saved is None:
            return 0
        if saved["parameters"].keys() != learner.parameters.keys():
            raise InputError(f"{self._checkpoint} is of training on other modules: move it to start again")
        learner.restore(saved)
        return int(saved["step"])

    def checkpoint(self, learner: Learner, step: int) -> None:
        torch.save({"identity": self._identity, "step": step, **learner.state()}, buffer := io.BytesIO())
        write_whole(self._checkpoint, [buffer.getvalue()])

    def finish(self, learner: Learner, record: TrainingRecord) -> None:
        """The record comes before the configuration, so no adapter can be loaded without it."""
        try:
            with tempfile.TemporaryDirectory(dir=self.path) as staging:
                learner.model.save_pretrained(staging)
                Path(staging, training_record.FILE).write_text(
                    record.model_dump_json(indent=1), encoding="utf-8"
                )
                for file in sorted(Path(staging).iterdir(), key=lambda file: file.name == _CONFIGURATION):
                    file.replace(self.path / file.name)
        except (OSError, SafetensorError) as error:
            raise RunFailed(f"cannot write the adapter in {self.path}: {first_line(error)}") from error
        self._checkpoint.unlink()
