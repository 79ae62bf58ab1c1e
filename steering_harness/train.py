"""The Python entry point of training."""

from pathlib import Path
from typing import Any

from steering_harness.base.processes import in_first_process


@in_first_process
def train(model: str | Path = "hf", **options: Any) -> Path:
    """Train an adapter that notices injected concepts, and return its folder.

    Args:
        model: A hub id or folder.
        **options: The options of `steer-eval train`, such as `recipe="quick"`. `output_path` is required.

    Raises:
        InputError: The input is wrong. The message names the cause.
    """
    # Imported as they are needed, so that a bad recipe does not wait for torch.
    from steering_harness.base.schema import parse_options
    from steering_harness.files.catalog import Catalog, files_among, name_in
    from steering_harness.tasks.overrides import resolved
    from steering_harness.training.options import TrainOptions
    from steering_harness.training.schema import TrainingRecipe

    settings = parse_options(TrainOptions, options)
    recipe = str(settings.recipe)
    catalog = Catalog(settings.include_path, files_among([recipe]))
    definition = resolved(catalog.get("recipe", name_in(recipe, "recipe")), settings.overrides(), catalog)
    definition.parse(TrainingRecipe)

    from steering_harness.training.pipeline import run

    return run(model, definition, settings)
