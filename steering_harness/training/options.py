"""The options of training, which are the same on the command line and in Python."""

from pathlib import Path
from typing import Any

from steering_harness.base.options import DEFAULT_SEED, UserPath
from steering_harness.files.yaml_values import Place, plain_value
from steering_harness.run.options import ModelOptions
from steering_harness.tasks.overrides import Override

DEFAULT_RECIPE = "quick"


class TrainOptions(ModelOptions):
    recipe: str | Path = DEFAULT_RECIPE
    output_path: UserPath
    seed: int = DEFAULT_SEED
    layer: Any = None

    def overrides(self) -> list[Override]:
        changes = [] if self.layer is None else [("layer", "steering.layer", plain_value(str(self.layer)))]
        changes += [("set", key, value) for key, value in self.assignments().items()]
        return [Override(key, value, Place(f"--{option}", Path())) for option, key, value in changes]
