"""What is needed to repeat a run, with no key or token in it."""

import platform
from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.base.processes import process_count
from steering_harness.engine.engine import Engine
from steering_harness.files.catalog import SHIPPED
from steering_harness.files.publishing import without_secrets
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.plugins.function import Function
from steering_harness.run.options import Options
from steering_harness.trials.planning import ArmPlan, Trial

_PACKAGES = "steer-eval", "torch", "transformers", "peft", "lm-eval", "datasets", "numpy"


def provenance(
    plans: Sequence[ArmPlan],
    trials: Sequence[Trial],
    samples: Mapping[str, Sized],
    engine: Engine,
    judge_set: JudgeSet,
    options: Options,
) -> dict[str, Any]:
    by_task = defaultdict(list)
    for trial in trials:
        by_task[trial.plan.prepared_task].append(trial)
    made = {(trial.plan, trial.condition) for trial in trials}
    return {
        "out_of_reach": [
            {"task": plan.prepared_task.task.name, "arm": plan.arm.name, **condition.axes()}
            for plan in plans
            for condition in plan.conditions
            if (plan, condition) not in made
        ],
        "n-samples": {
            m.task.name: {
                "original": len(m.rows),
                "effective": len(m.documents),
                "trained": m.trained_count,
                "rows": len(samples[m.task.name]),
            }
            for m in by_task
        },
        "hashes": {
            m.task.name: {
                "documents": digest([document.fields for document in m.documents]),
                "prompts": digest([trial.prompt.text for trial in own]),
                "vectors": digest(
                    [r.intervention.digest for t in own for r in t.requests[:1] if r.intervention]
                ),
            }
            for m, own in by_task.items()
        },
        "model": model_record(engine),
        "run": {
            "date": datetime.now(UTC).isoformat(timespec="seconds"),
            **options.model_dump(include={"tasks", "batch_size"}),
            "seed": options.run_seed,
            "fewshot_seed": options.fewshot_seed,
            "dataset_mirror": options.dataset_root is not None,
            "dataset_files": {name: file.name for name, file in options.dataset.items()},
            "requests_computed": engine.computed,
            "seconds_per_watched_reply": engine.seconds_per_watched_reply,
            "seconds_per_verdict": judge_set.seconds_per_verdict,
            "processes": process_count(),
            "why_not_sharing": engine.why_not_sharing,
        },
        "software": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
    }


def model_record(engine: Engine) -> dict[str, Any]:
    source, record = engine.source, engine.source.training_record
    return {
        "name": source.name,
        "revision": source.revision,
        "adapter": source.adapter and {"name": source.adapter.name, "hash": source.adapter.digest},
        "training": record and record.model_dump(exclude={"concepts", "questions"}),
        "has_adapter": bool(source.adapter_configs),
        "dtype": source.dtype,
        "device": source.device,
        "blocks": source.block_count,
        "chat_template": source.codec.tokenizer.chat_template,
        "template_date": source.codec.template_date,
        "args": publishable(source.args.model_dump(exclude_defaults=True)),
    }


def publishable(value: Any) -> Any:
    """Plain values, without credentials or the place where this package is installed."""
    return without_secrets(_plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, str) and value.startswith(str(SHIPPED / "tasks")):
        return value.removeprefix(str(SHIPPED))[1:]
    return repr(value) if isinstance(value, Function) else value
