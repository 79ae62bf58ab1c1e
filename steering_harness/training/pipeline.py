"""Training, from a recipe to an adapter on disk."""

import time
from importlib.metadata import version
from pathlib import Path
from statistics import fmean

import torch

from steering_harness.cache import Cache
from steering_harness.engine import hardware
from steering_harness.engine.engine import Engine
from steering_harness.engine.loading import device_named
from steering_harness.engine.source import Checkpoint
from steering_harness.engine.training_record import TrainingRecord
from steering_harness.errors import InputError
from steering_harness.files.definition import Definition
from steering_harness.hashing import digest, seed_from
from steering_harness.progress import notify, progress_bar
from steering_harness.run.models import checkpoint_named
from steering_harness.run.provenance import publishable
from steering_harness.tasks.documents import Datasets
from steering_harness.tasks.schema.steering import positions_of
from steering_harness.training.course import Course
from steering_harness.training.curriculum import Curriculum
from steering_harness.training.folder import AdapterFolder
from steering_harness.training.learner import Learner
from steering_harness.training.options import TrainOptions

CHECKPOINT_SECONDS = 30


def run(model: str | Path, definition: Definition, options: TrainOptions) -> Path:
    source = source_for(model, options)
    with Engine(source, Cache(None if options.no_cache else options.cache_dir)) as engine:
        course = Course(definition, Datasets(options.dataset_root), engine, options.seed)
        identity = digest(course.digest, source.revision, source.dtype)
        folder = AdapterFolder(options.output_path, identity)
        if folder.is_finished:
            notify(f"{folder.path} is already trained")
            return folder.path
        curriculum = course.curriculum()

    recipe = course.recipe
    with source.loaded() as weights, torch.random.fork_rng():
        torch.manual_seed(options.seed)
        learner = Learner(weights, source.args.blocks, course.layer, recipe)
        _take_steps(learner, curriculum, folder, options.seed)
        provenance = {
            "identity": identity,
            "dtype": str(source.dtype).removeprefix("torch."),
            "seed": options.seed,
            "steps": curriculum.steps,
            "recipe": publishable(recipe.model_dump()),
            "software": {name: version(name) for name in ("steer-eval", "torch", "transformers", "peft")},
        }
        record = TrainingRecord(
            model=source.name,
            model_revision=source.revision,
            layer=course.layer,
            positions=str(positions_of(recipe.steering.positions)),
            prompt_format=recipe.prompt_format,
            concepts=course.concepts,
            questions=recipe.questions,
            provenance=provenance,
        )
        folder.finish(learner, record)
    notify(f"Wrote {folder.path}")
    return folder.path


def source_for(model: str | Path, options: TrainOptions) -> Checkpoint:
    args = options.all_model_args()
    if args.peft:
        raise InputError("training starts from a base model, so it takes no adapter")
    if args.dtype is None and hardware.multiplies_bfloat16(device_named(args.device)):
        args = args.model_copy(update={"dtype": "bfloat16"})
    return checkpoint_named(model, args)


def _take_steps(learner: Learner, curriculum: Curriculum, folder: AdapterFolder, seed: int) -> None:
    first, steps = folder.resume(learner), curriculum.steps
    if first:
        notify(f"Resuming at step {first} of {steps}")
    losses, saved_at = [], time.monotonic()
    with progress_bar("Training", steps - first) as advance:
        for step in range(first, steps):
            # Dropout then draws the same, wherever training resumed.
            torch.manual_seed(seed_from(seed, step))
            losses.append(learner.learn(curriculum.batch(step), (step + 0.5) / steps))
            advance(1)
            if step + 1 == steps or time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                folder.checkpoint(learner, step + 1)
                notify(f"Step {step + 1} of {steps}: loss {fmean(losses):.3f}")
                losses, saved_at = [], time.monotonic()
