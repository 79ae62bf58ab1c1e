"""From the model's answers to samples."""

import math
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import logsumexp

from steering_harness.base.errors import InputError, about
from steering_harness.engine.reply_reader import read_reply
from steering_harness.engine.requests import Generate, Geometry, Request, Score
from steering_harness.engine.text import TextCodec
from steering_harness.results.samples import ACHIEVED, NO_ANSWER, NOT_FINITE, Sample
from steering_harness.results.traces import Trace
from steering_harness.tasks.metrics import LOG_ODDS, PERPLEXITY
from steering_harness.tasks.reading import Target
from steering_harness.trials.answering import TrialAnswers
from steering_harness.trials.planning import Trial


def sample_of(outcome: TrialAnswers, codec: TextCodec) -> Sample:
    add_metrics(sample := answered_sample(outcome, codec), outcome)
    return sample


def answered_sample(outcome: TrialAnswers, codec: TextCodec) -> Sample:
    """With the model's answers, and before any code of a user's has run on them."""
    trial, answers = outcome.trial, outcome.answers
    sample = unscored_sample(trial, outcome.key)
    sample.achieved = _achieved(outcome)
    if outcome.geometry is not None:
        sample.trace = trace_of(trial.requests[0], outcome.geometry, len(answers[0]))
    if trial.plan.arm.spec.output_type != "hidden_states" and (fault := _record(outcome, sample, codec)):
        sample.reasons["model"] = fault
    return sample


def add_metrics(sample: Sample, outcome: TrialAnswers) -> None:
    """Those of lm-eval. Whatever is never given a score stays None."""
    if outcome.trial.plan.arm.spec.output_type != "hidden_states" and "model" not in sample.reasons:
        with about(f"task {outcome.trial.task}: {outcome.trial.prompt.document}"):
            _score(sample, outcome)


def unscored_sample(trial: Trial, key: str) -> Sample:
    plan, document = trial.plan, trial.prompt.document
    # Documents that share a random direction are not independent, unless a closer tie takes precedence.
    prepared_task, has_one_direction_each = plan.prepared_task, len(plan.directions) == len(plan.prompts)
    by_direction = (
        trial.draw is not None and has_one_direction_each and prepared_task.task.spec.cluster_by is None
    )
    return Sample(
        doc_id=document.id,
        doc=document.fields,
        arm=plan.arm.name,
        axes=trial.condition.axes(),
        repeat=trial.repeat,
        trial=key,
        cluster=f"direction={trial.draw}" if by_direction else prepared_task.cluster(document),
        draw=trial.draw,
        prompt=trial.prompt.text,
        question=trial.prompt.last_turn,
        targets=trial.prompt.targets,
        aliases=trial.prompt.aliases,
        scores=dict.fromkeys(plan.prepared_task.metrics.names),
    )


def _score(sample: Sample, outcome: TrialAnswers) -> None:
    trial, plan, responses = outcome.trial, outcome.trial.plan, _responses(outcome, sample)
    for metric, value in plan.lm_task.scores(trial.prompt.question, responses).items():
        if isinstance(value, Real | np.bool_):
            value = float(value) if math.isfinite(value) else None
        elif value is not None and plan.lm_task.aggregation(metric) is None:
            raise InputError(f"the metric {metric!r} is averaged, so it must be a number, not {value!r:.60}")
        sample.scores[metric] = value
    if LOG_ODDS in plan.prepared_task.metrics.own:
        sample.scores[LOG_ODDS] = _log_odds(sample.loglikelihoods or [], plan.reader.target(sample.doc))
    if PERPLEXITY in plan.prepared_task.metrics.own:
        tokens = sum(len(request.continuation) for request in trial.requests if isinstance(request, Score))
        sample.scores[PERPLEXITY] = [responses[0], tokens]


def trace_of(request: Request[Any], geometry: Geometry, reply_tokens: int) -> Trace:
    assert request.intervention is not None
    (vector,) = request.intervention.vectors.values()
    norm, strength = float(np.linalg.norm(vector)), request.intervention.strength
    return Trace(geometry, norm, strength, len(request.prompt), reply_tokens)


def _achieved(outcome: TrialAnswers) -> dict[str, float | None]:
    steering = next((request.intervention for request in outcome.trial.requests), None)
    score, ratio, edits = outcome.achieved
    if steering is None or not edits:
        return {}
    values = steering.strength, score / edits, ratio / edits
    return {
        name: value if math.isfinite(value) else None for name, value in zip(ACHIEVED, values, strict=True)
    }


def _log_odds(loglikelihoods: list[float], target: Target) -> float | None:
    """Of the target choices against the others."""
    is_target = np.isin(np.arange(len(loglikelihoods)), target)
    values = np.array(loglikelihoods)
    odds = float(logsumexp(values[is_target]) - logsumexp(values[~is_target]))
    return odds if math.isfinite(odds) else None


def _record(outcome: TrialAnswers, sample: Sample, codec: TextCodec) -> str | None:
    """Puts the answers in `sample`, and says why they cannot be scored, if so."""
    trial, answers = outcome.trial, outcome.answers
    if trial.requests and isinstance(request := trial.requests[0], Generate):
        reply = read_reply(answers[0], request, codec)
        sample.response, sample.answer = reply.response, reply.answer
        sample.stop_reason, sample.thinking_cut = reply.stop_reason, reply.thinking_cut
        if reply.stop_reason == "not_finite":
            return NOT_FINITE
        return NO_ANSWER if reply.answer is None else None
    values = [answer.log_probability for answer in answers]
    if trial.plan.arm.spec.output_type == "loglikelihood_rolling":
        sample.loglikelihoods = [math.fsum(values)]
    else:
        # acc_mutual_info asks for each choice a second time, without the prompt.
        sample.loglikelihoods = values[: len(trial.plan.reader.choices(sample.doc)) or None]
    return None if all(map(math.isfinite, values)) else NOT_FINITE


def _responses(outcome: TrialAnswers, sample: Sample) -> list[Any]:
    """As lm-eval takes them."""
    if sample.loglikelihoods is None:
        return [sample.answer]
    if outcome.trial.plan.arm.spec.output_type == "loglikelihood_rolling":
        return sample.loglikelihoods
    return [(answer.log_probability, answer.is_greedy) for answer in outcome.answers]
