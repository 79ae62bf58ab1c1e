"""What is needed to repeat a run, with no key or token in it."""

import platform
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from steering_harness.engine.engine import Engine
from steering_harness.files.catalog import SHIPPED
from steering_harness.files.functions import Function
from steering_harness.hashing import digest
from steering_harness.run.materials import Material
from steering_harness.run.options import Options
from steering_harness.run.plan import Trial
from steering_harness.tasks.selection import Selection

_PACKAGES = "steer-eval", "torch", "transformers", "peft", "lm-eval", "datasets", "numpy"
_SECRET_KEYS = "token", "use_auth_token", "storage_options"


def provenance(
    selection: Selection,
    materials: Sequence[Material],
    trials: Sequence[Trial],
    engine: Engine,
    options: Options,
) -> dict[str, Any]:
    steering: dict[Material, list[str]] = defaultdict(list)
    for trial in trials:
        steering[trial.plan.material] += [r.intervention.digest for r in trial.requests[:1] if r.intervention]
    specs = {name: each.spec for name, each in (selection.tasks | selection.groups).items()}
    judges = {name: selection.catalog.get("judge", name).data for each in materials for name in each.judges}
    return {
        "group_subtasks": {name: group.task_names for name, group in selection.groups.items()},
        "configs": {name: _publishable(spec.model_dump()) for name, spec in specs.items()},
        "versions": {name: spec.metadata.get("version") for name, spec in specs.items()},
        "n-samples": {
            m.task.name: {"original": len(m.rows), "effective": len(m.documents)} for m in materials
        },
        "hashes": {
            m.task.name: {
                "documents": digest([document.fields for document in m.documents]),
                "prompts": digest([trial.prompt.text for trial in trials if trial.plan.material is m]),
                "vectors": digest(steering[m]),
            }
            for m in materials
        },
        "judges": {
            name: {"hash": digest(data), "config": _publishable(data)} for name, data in judges.items()
        },
        "model": _model(engine),
        "run": {
            "date": datetime.now(UTC).isoformat(timespec="seconds"),
            **options.model_dump(include={"tasks", "batch_size"}),
            "seed": options.run_seed,
            "fewshot_seed": options.fewshot_seed,
            "dataset_mirror": options.dataset_root is not None,
            "requests_computed": engine.computed,
            "why_not_sharing": engine.why_not_sharing,
        },
        "software": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
    }


def _model(engine: Engine) -> dict[str, Any]:
    source = engine.source
    return {
        "name": source.name,
        "revision": source.revision,
        "adapter": source.adapter and {"name": source.adapter.name, "hash": source.adapter.digest},
        "has_adapter": bool(source.adapter_configs),
        "dtype": str(source.dtype).removeprefix("torch."),
        "device": str(source.device),
        "blocks": source.block_count,
        "chat_template": source.codec.tokenizer.chat_template,
        "args": _publishable(source.args.model_dump(exclude_defaults=True)),
    }


def _publishable(value: Any) -> Any:
    """Plain values, without credentials or the place where this package is installed."""
    if isinstance(value, dict):
        return {k: _publishable(v) for k, v in value.items() if k.rpartition(".")[2] not in _SECRET_KEYS}
    if isinstance(value, list):
        return [_publishable(each) for each in value]
    if isinstance(value, str) and value.startswith(str(SHIPPED / "tasks")):
        return value.removeprefix(str(SHIPPED))[1:]
    return repr(value) if isinstance(value, Function) else value
