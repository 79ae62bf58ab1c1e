"""A task laid out for one model. Building it finds every fault that can be known without weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Generate, Head, Request, Weights
from steering_harness.errors import InputError, about
from steering_harness.hashing import seed_from
from steering_harness.progress import notify
from steering_harness.run.arm_vectors import ArmVectors
from steering_harness.run.materials import ArmMaterial, Material
from steering_harness.run.options import Options
from steering_harness.run.prompts import Prompt, build_prompt
from steering_harness.run.recipe_vectors import States
from steering_harness.steering.intervention import Intervention
from steering_harness.tasks.conditions import Condition, conditions_of
from steering_harness.tasks.lm_eval_bridge import Bridge

MAX_TRIALS = 2_000_000


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    plan: "ArmPlan"
    condition: Condition
    prompt: Prompt
    repeat: int
    requests: list[Request[Any]]
    ablated_heads: tuple[Head, ...] = ()

    @property
    def task(self) -> str:
        return self.plan.material.task.name

    @property
    def weights(self) -> Weights:
        scale = self.condition.adapter_scale
        return Weights(1.0 if scale is None else scale, self.ablated_heads)


class ArmPlan:
    def __init__(
        self, material: Material, arm_material: ArmMaterial, engine: Engine, options: Options
    ) -> None:
        source, record = engine.source, engine.source.training_record
        self.material, self.arm, self.reader = material, arm_material.arm, arm_material.reader
        self._seed = options.run_seed
        spec, documents = self.arm.spec, material.documents
        self.conditions = conditions_of(
            self.arm, source.block_count, bool(source.adapter_configs), record.layer if record else None
        )
        self.trial_count = len(self.conditions) * len(documents) * spec.repeats
        if self.trial_count > MAX_TRIALS:
            raise InputError(
                f"{self.trial_count:,} trials in one arm are more than the limit of {MAX_TRIALS:,}"
            )
        for scale in spec.adapter_scale or []:
            engine.check_adapter_scale(scale)
        if spec.generation_kwargs.temperature and not spec.generation_kwargs.samples:
            notify(f"{spec.task}: do_sample is false, so replies are greedy and the temperature is unused")

        self.bridge = Bridge(
            spec,
            self.reader,
            material.metrics,
            documents[0].fields,
            arm_material.examples,
            options.fewshot_seed,
        )
        if spec.prompt_format == "chat":
            source.codec.chat([{"role": "user", "content": "?"}])
        self.prompts = []
        for document in documents:
            with about(document):
                self.prompts.append(build_prompt(document, spec, self.bridge, source))
                self._check(self.prompts[-1], engine)
        self.vectors = ArmVectors(arm_material, self.conditions, engine, self._seed)

    def trials(self, states: States) -> Iterator[Trial]:
        by_condition = self.vectors.interventions(self.conditions, self.material.documents, states)
        for condition, interventions in zip(self.conditions, by_condition, strict=True):
            for prompt, intervention in zip(self.prompts, interventions, strict=True):
                for repeat in range(self.arm.spec.repeats):
                    requests = [
                        self._steered(request, intervention, prompt, repeat) for request in prompt.requests
                    ]
                    yield Trial(self, condition, prompt, repeat, requests)

    def _steered(
        self, request: Request[Any], intervention: Intervention | None, prompt: Prompt, repeat: int
    ) -> Request[Any]:
        if isinstance(request, Generate) and request.sampling:
            # Never from the arm or condition, so that they stay paired.
            stream = seed_from(self._seed, prompt.document.identity, repeat)
            return replace(request, intervention=intervention, stream=stream)
        return replace(request, intervention=intervention)

    def _check(self, prompt: Prompt, engine: Engine) -> None:
        spans = dict.fromkeys(condition.positions for condition in self.conditions if condition.positions)
        for request in prompt.requests:
            engine.check(request)
            for positions in spans:
                if fault := positions.fault(len(request.prompt), request.length):
                    raise InputError(fault)


def plan_task(material: Material, engine: Engine, options: Options) -> list[ArmPlan]:
    with about(f"task {material.task.name}"):
        return [ArmPlan(material, arm, engine, options) for arm in material.arms]
