"""Holds tasks against the run's adapter, and the record of its training."""

from collections.abc import Sequence
from dataclasses import replace

from steering_harness.engine.source import ModelSource
from steering_harness.errors import InputError
from steering_harness.files.templates import evaluate
from steering_harness.judges.words import fold, single_spaced
from steering_harness.progress import notify
from steering_harness.run.materials import Material
from steering_harness.run.options import Options


def check_adapter_use(materials: Sequence[Material], source: ModelSource, options: Options) -> None:
    specs, record = [material.task.spec for material in materials], source.training_record
    if not source.adapter_configs:
        if options.adapter_scale is not None:
            raise InputError("--adapter_scale needs --adapter")
        for spec in specs:
            if spec.adapter_scale and 0 in spec.adapter_scale:
                notify(f"{spec.task}: with no --adapter, only the base model (adapter scale 0) is run")
    elif record is None:
        if any(spec.held_out for spec in specs):
            notify("The adapter has no training record, so its layer and trained concepts are unknown")
    elif others := [
        spec.task for spec in specs if spec.held_out and spec.prompt_format != record.prompt_format
    ]:
        notify(
            f"The adapter was trained on {record.prompt_format} prompts, unlike those of {', '.join(others)}"
        )


def without_trained(material: Material, source: ModelSource) -> Material:
    """Without each document whose `held_out` concept, or an alias of it, is in the adapter's record."""
    name, concept, record = material.task.name, material.task.spec.held_out, source.training_record
    if concept is None or record is None:
        return material
    trained, reader = set(map(_plain, record.concepts)), material.arms[0].reader
    kept = [
        index
        for index, document in enumerate(material.documents)
        if trained.isdisjoint(
            map(_plain, [evaluate(concept, document.fields), *reader.aliases(document.fields)])
        )
    ]
    if not kept:
        raise InputError(f"task {name}: the adapter was trained on the concept of every chosen document")
    if left_out := len(material.documents) - len(kept):
        notify(
            f"{name}: {left_out} documents are left out, because the adapter was trained on their concepts"
        )
    arms = [
        replace(arm, vector_inputs=arm.vector_inputs and [arm.vector_inputs[index] for index in kept])
        for arm in material.arms
    ]
    documents = [material.documents[index] for index in kept]
    return replace(material, documents=documents, arms=arms, trained_count=left_out)


def _plain(concept: object) -> str:
    return single_spaced(fold(str(concept)))
