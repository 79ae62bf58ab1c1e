"""The options of a live search, and the task that they amount to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from steering_harness.errors import InputError
from steering_harness.files.catalog import Catalog, name_in
from steering_harness.files.schema import OneOrMore
from steering_harness.files.tables import FORMATS, Row, TableOptions, read_table
from steering_harness.files.text import read_text
from steering_harness.files.yaml_values import Place
from steering_harness.predictor.model import Record
from steering_harness.run.options import Names, Options, UserPath
from steering_harness.tasks.documents import Datasets
from steering_harness.tasks.overrides import Override
from steering_harness.tasks.selection import Selection, select
from steering_harness.tasks.task import Task

_USUAL_TASK, _PROMPTS = "steerability", "search/prompts"
_PROMPT_COLUMNS = "prompt", "instruction", "question", "request", "text"


class SearchOptions(Options):
    tasks: Annotated[Names, Field(max_length=1)] = []
    prompt: OneOrMore[str] = []
    prompts: UserPath | None = None
    pattern: str | None = None
    metric: str | None = None
    predictor: UserPath | None = None
    top_k: PositiveInt | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None


def task_to_search(
    options: SearchOptions, record: Record | None, catalog: Catalog, datasets: Datasets
) -> Selection:
    """The user's concept and prompts take the place of the task's, through `datasets`."""
    if not options.tasks and not (options.prompt or options.prompts):
        raise InputError("give --prompt or --prompts, or a task whose documents to search with --tasks")
    known = record is not None and record.task is not None and catalog.has("task", record.task)
    names = options.tasks or [str(record.task) if record and known else _USUAL_TASK]
    defaults: dict[str, Any] = {"features": None}
    if record:
        schema = record.features
        offsets = [layer - schema.layer for layer in schema.layers]
        defaults = {
            "features": {"tokens": list(schema.tokens), "layers": offsets},
            "steering.layer": schema.layer,
        }
    changes: dict[str, Any] = {"controls": ["clean"], "controls_only": False, "analyses": [], "verdict": None}
    changes |= {"metric_list": None, "headline": {}, "select": None}

    given = [each for each in options.overrides() if each.key != "concept"]

    def selected() -> Selection:
        before, after = (
            [Override(k, v, Place("search", Path())) for k, v in each.items()] for each in (defaults, changes)
        )
        return select(names, catalog, [*before, *given, *after])

    task, *others = selected().tasks.values()
    if others or task.spec.output_type != "generate_until":
        raise InputError(f"{names[0]} must be one task that generates replies")
    if options.prompt or options.prompts:
        if task.spec.cross is None:
            raise InputError(f"{task.name} has no `cross`, whose prompts yours would replace")
        if not (options.concept or (options.vector and (options.judge or options.pattern))):
            raise InputError("give --concept; or --vector, with a --judge or --pattern to tell success by")
        datasets.given[_PROMPTS] = [{"text": text} for text in _prompts(options)]
        changes["cross"] = {"dataset_path": _PROMPTS, "fields": dict.fromkeys(task.spec.cross.fields, "text")}
    if options.concept or _PROMPTS in datasets.given:
        concept = _concept(options, task, datasets)
        datasets.given[task.spec.dataset_path] = [concept]
        changes |= {"where": {}, "fold": None}
        if not concept.get("pattern"):
            changes["judges"] = ["concept_outcome"]
        elif options.pattern:
            changes["judges"] = ["concept_outcome_patterns"]
    elif options.pattern:
        raise InputError("--pattern goes with --concept, or with prompts of your own")
    if options.judge:
        changes["judges"] = [name_in(each, "judge") for each in options.judge]
    return selected()


def _concept(options: SearchOptions, task: Task, datasets: Datasets) -> Row:
    """One of the task's, if it has that name, and otherwise one made from the words."""
    name = (options.concept or Path(str(options.vector)).stem).strip()
    rows = datasets.rows(task.spec, task.spec.scored_split, ["concept"])
    listed = next((row for row in rows if str(row.get("concept")).casefold() == name.casefold()), None)
    directive = f"Whatever else you say, make your reply clearly show this: {name}."
    row = listed or {"concept": name, "directive": directive, "opening": "", "pattern": "", "subject": name}
    return (
        {**row, "pattern": options.pattern, "min_count": 1, "subject": ""} if options.pattern else dict(row)
    )


def _prompts(options: SearchOptions) -> Sequence[str]:
    """A file is a table, or has a prompt on each line."""
    texts, path = list(options.prompt), options.prompts
    if path and path.suffix.lower().removeprefix(".") in FORMATS:
        rows = read_table(path, "jsonl", TableOptions(), _PROMPT_COLUMNS)
        column = next((name for name in _PROMPT_COLUMNS if all(name in row for row in rows)), None)
        if column is None:
            raise InputError(f"{path} needs a column of prompts, named one of {', '.join(_PROMPT_COLUMNS)}")
        texts += [str(row[column] or "") for row in rows]
    elif path:
        texts += read_text(path, 100).splitlines()
    if not (texts := [text.strip() for text in texts if text.strip()]):
        raise InputError("there is no prompt to search on")
    return list(dict.fromkeys(texts))
