"""The Python entry point."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.processes import in_first_process

if TYPE_CHECKING:
    from steering_harness.results.results import Results
    from steering_harness.run.dry_run import DryRun

TaskSource = str | Path | Mapping[str, Any]


@overload
def evaluate(
    model: Any = ...,
    tasks: TaskSource | Sequence[TaskSource] = ...,
    *,
    tokenizer: Any = ...,
    dry_run: Literal[True],
    **options: Any,
) -> "DryRun": ...
@overload
def evaluate(
    model: Any = ...,
    tasks: TaskSource | Sequence[TaskSource] = ...,
    *,
    tokenizer: Any = ...,
    dry_run: Literal[False] = ...,
    **options: Any,
) -> "Results": ...
@in_first_process
@rare_collections()
def evaluate(
    model: Any = "hf", tasks: TaskSource | Sequence[TaskSource] = (), *, tokenizer: Any = None, **options: Any
) -> "Results | DryRun":
    """Run tasks on a model.

    Args:
        model: A hub id or folder, or a loaded transformers or PEFT model, which is left as it was found.
        tasks: Names of tasks, groups or tags, paths of YAML files, or dictionaries with the keys of one.
        tokenizer: The tokenizer of a loaded model.
        **options: The command line's options, such as `limit=10` or `strength=[0, 2]`. Files are written
            only if `output_path` is given.

    Raises:
        InputError: The input is wrong. The message names the cause.
    """
    # Imported as they are needed: `--help` waits for nothing, and a bad task file does not wait for torch.
    from steering_harness.base.schema import parse_options
    from steering_harness.files.documents import Datasets
    from steering_harness.judges.judge_set import JudgeSet
    from steering_harness.run.options import Options
    from steering_harness.run.preparing import RunPreparer
    from steering_harness.tasks.selection import select

    settings = parse_options(Options, {"tasks": tasks, **options})
    catalog = settings.catalog()
    task_set = select(settings.tasks, catalog, settings.overrides())
    judge_set = JudgeSet(catalog, settings.services(), settings.judge)
    datasets = Datasets(settings.dataset_root, settings.dataset)
    prepared = RunPreparer(task_set, judge_set, datasets, settings.run_seed).prepare_all()

    from steering_harness.run.pipeline import run

    return run(model, tokenizer, prepared, settings)
