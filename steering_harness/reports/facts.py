"""Where a result came from, as lines of text for a page."""

from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, Protocol

from steering_harness.files.publishing import public_record
from steering_harness.results.configs import TaskConfig
from steering_harness.results.provenance import AdapterTraining, ModelRecord
from steering_harness.results.run_record import RunRecord, Summary


class RecordedJudge(Protocol):
    @property
    def hash(self) -> str: ...

    @property
    def model(self) -> Mapping[str, Any] | None: ...


def published(run: RunRecord) -> RunRecord:
    """With no secret, and each file or folder under its bare name."""
    # The summary holds neither, and is most of a large run.
    summary = {name: getattr(run, name) for name in run.model_fields_set & Summary.model_fields.keys()}
    rest = run.model_dump(exclude=set(summary), exclude_unset=True)
    return RunRecord.model_validate(public_record(rest) | summary)


def model_label(model: ModelRecord) -> str:
    if not model.adapter:
        return model.name + " + an adapter" * model.has_adapter
    path = PurePath(model.adapter.name)
    return f"{model.name} + {path.name if path.is_absolute() or '..' in path.parts else path}"


def adapter_hash(model: ModelRecord) -> str | None:
    return model.adapter.hash if model.adapter else None


def read_a_mirror(run: RunRecord, tasks: Iterable[str]) -> bool:
    return run.run.dataset_mirror and any(_reads_the_hub(run.task(task)) for task in tasks)


def _reads_the_hub(config: TaskConfig) -> bool:
    path = config.dataset_path
    is_hub_id = path.count("/") == 1 and "." not in path.rpartition("/")[2]
    return is_hub_id or "://" in str(config.cross)


def judge_text(name: str, judge: RecordedJudge) -> str:
    return f"{name} {judge.hash[:8]}" + (f" ({judge.model['name']})" if judge.model else "")


def facts_of(run: RunRecord) -> dict[str, str]:
    model, adapter = run.model, run.model.adapter
    facts = {
        "Command": run.run.command,
        "Model": f"{model.name} at {model.revision[:12]}, in {model.dtype} on {model.device}",
        "Adapter": f"{adapter.name} {adapter.hash[:12]}" if adapter else None,
        "Training": _training_text(model.training) if model.training else None,
        "Judges": ", ".join(judge_text(name, judge) for name, judge in run.judges.items()),
        "Example writer": (run.writer or {}).get("name"),
        "Rescored from": run.rescored_from,
        "Seed": str(run.run.seed),
        "Date": run.run.date,
        "Software": ", ".join(f"{name} {version}" for name, version in run.software.items()),
    }
    return {name: text for name, text in facts.items() if text}


def _training_text(training: AdapterTraining) -> str:
    recipe = (training.provenance.get("recipe") or {}).get("recipe")
    return f"by steer-eval train, from the recipe {recipe} with seed {training.provenance.get('seed')}"
