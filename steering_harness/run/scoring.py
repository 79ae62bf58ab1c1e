"""From the model's answers to samples."""

import math
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from steering_harness.engine.requests import NON_FINITE, Generate
from steering_harness.engine.text import TextCodec
from steering_harness.errors import InputError, about
from steering_harness.results.samples import Sample
from steering_harness.run.trials import Outcome

_NOT_FINITE = "the model's output held NaN or infinity"


def samples_of(outcomes: Sequence[Outcome], codec: TextCodec) -> dict[str, list[Sample]]:
    """Each task's samples, with lm-eval's metrics. Whatever is never given a score stays None."""
    by_task = defaultdict(list)
    for outcome in outcomes:
        task = outcome.trial.plan.material.task.name
        with about(f"task {task}: {outcome.trial.prompt.document}"):
            by_task[task].append(_sample(outcome, codec))
    return dict(by_task)


def _sample(outcome: Outcome, codec: TextCodec) -> Sample:
    trial = outcome.trial
    plan, document = trial.plan, trial.prompt.document
    sample = Sample(
        doc_id=document.id,
        doc=document.fields,
        arm=plan.arm.name,
        axes=trial.condition.axes(),
        repeat=trial.repeat,
        trial=outcome.key,
        cluster=plan.material.cluster(document),
        prompt=trial.prompt.text,
        question=str(plan.reader.text(document.fields)),
        targets=plan.reader.target_texts(document.fields),
        aliases=plan.reader.aliases(document.fields),
        scores=dict.fromkeys(plan.material.metrics.names),
    )
    responses = _responses(outcome, sample, codec)
    if responses is None:
        sample.reasons["model"] = _NOT_FINITE
        return sample
    for metric, value in plan.bridge.scores(trial.prompt.question, responses).items():
        if isinstance(value, Real | np.bool_):
            value = float(value) if math.isfinite(value) else None
        elif value is not None and metric not in plan.bridge.aggregations:
            raise InputError(f"the metric {metric!r} is averaged, so it must be a number, not {value!r:.60}")
        sample.scores[metric] = value
    return sample


def _responses(outcome: Outcome, sample: Sample, codec: TextCodec) -> list[Any] | None:
    """Record the answers in `sample`, and return them as lm-eval takes them, unless they are not finite."""
    trial, answers = outcome.trial, outcome.answers
    if trial.requests and isinstance(request := trial.requests[0], Generate):
        tokens = [token for token in answers[0] if token != NON_FINITE]
        sample.response = codec.reply(tokens, request.until) if tokens else ""
        return None if NON_FINITE in answers[0] else [sample.response]
    values = [answer.log_probability for answer in answers]
    responses: list[Any]
    if trial.plan.arm.spec.output_type == "loglikelihood_rolling":
        responses = sample.loglikelihoods = [math.fsum(values)]
    else:
        responses = [(answer.log_probability, answer.is_greedy) for answer in answers]
        # acc_mutual_info asks for each choice a second time, without the prompt.
        sample.loglikelihoods = values[: len(trial.plan.reader.choices(sample.doc)) or None]
    return responses if all(map(math.isfinite, values)) else None
