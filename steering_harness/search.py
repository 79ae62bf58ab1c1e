"""The Python entry point of the search for a strength."""

from typing import Any

from steering_harness.base.garbage_collection import rare_collections
from steering_harness.base.processes import in_first_process


@in_first_process
@rare_collections()
def search(model: Any = "hf", *, tokenizer: Any = None, **options: Any) -> list[dict[str, Any]]:
    """Find, for each prompt, a strength at which the reply shows a concept and stays coherent.

    Args:
        model: A hub id or folder, or a loaded model, with its `tokenizer`.
        **options: The options of `steer-eval search`, such as `concept="cats"` and `prompt=[...]`.

    Returns:
        For each prompt its `status`, the `strength` and `reply` that were found or None, and all its `tries`.

    Raises:
        InputError: The input is wrong. The message names the cause.
    """
    # Imported as they are needed, so that `--help` waits for nothing.
    from steering_harness.base.folders import make_writable
    from steering_harness.base.schema import parse_options
    from steering_harness.files.documents import Datasets
    from steering_harness.judges.judge_set import JudgeSet
    from steering_harness.predictor.model import Predictor
    from steering_harness.predictor.search_options import SearchOptions, task_to_search
    from steering_harness.predictor.search_results import write_search
    from steering_harness.run.preparing import RunPreparer

    settings = parse_options(SearchOptions, options)
    predictor = Predictor.load(settings.predictor) if settings.predictor else None
    catalog, datasets = settings.catalog(), Datasets(settings.dataset_root, settings.dataset)
    task_set = task_to_search(settings, predictor.record if predictor else None, catalog, datasets)
    judge_set = JudgeSet(catalog, settings.services())
    (prepared_task,) = RunPreparer(task_set, judge_set, datasets, settings.run_seed).prepare_all().tasks
    if settings.output_path:
        make_writable(settings.output_path, "the search")

    from steering_harness.predictor.search_run import search_prompts

    found = search_prompts(model, tokenizer, prepared_task, judge_set, predictor, settings)
    if settings.output_path:
        write_search(settings.output_path, found)
    return [each.as_saved() for each in found]
