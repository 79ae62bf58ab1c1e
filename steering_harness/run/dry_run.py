"""What a run would do, worked out without weights."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from steering_harness.backends.hf.source import ModelSource
from steering_harness.engine.requests import PHASES_OF_POSITIONS, Generate, Score
from steering_harness.engine.text import TextCodec
from steering_harness.run.selecting import narrowed
from steering_harness.tasks.schema.analyses import HeadAblation
from steering_harness.trials.planning import ArmPlan

_REPLY_PARTS: dict[object, str] = {"thinking": "⟦<thinking>⟧<answer>", "answer": "<any thinking>⟦<answer>⟧"}


def describe(plans: Sequence[ArmPlan], fitting: Sequence[ArmPlan], source: ModelSource) -> dict[str, Any]:
    arms = [
        {
            "task": plan.prepared_task.task.name,
            "arm": plan.arm.name,
            "documents": len(plan.prompts),
            "conditions": len(plan.conditions),
            "trials": plan.trial_count,
            "judge_calls": dict.fromkeys(plan.prepared_task.metrics.judges, plan.trial_count),
        }
        for plan in map(_with_any_choice, plans)
    ]
    arms += [_fitting_arm(plan, source) for plan in fitting]
    texts = {
        prompt for plan in (*plans, *fitting) for side in plan.vectors.examples for prompt in side.prompts
    }
    main_plans = [next(same) for _, same in groupby(plans, lambda plan: plan.prepared_task)]
    examples = {plan.prepared_task.task.name: _example(plan, source.codec) for plan in main_plans}
    return {"arms": arms, "vector_texts": len(texts), "examples": examples}


def _with_any_choice(plan: ArmPlan) -> ArmPlan:
    """Whichever setting is picked, as many trials run."""
    if (rule := plan.prepared_task.task.spec.select) is None:
        return plan
    first = plan.conditions[0].axes()[rule.axis]
    return narrowed(plan, [{"for": [plan.prepared_task.task.name], "axis": rule.axis, "chosen": first}])


def _fitting_arm(plan: ArmPlan, source: ModelSource) -> dict[str, Any]:
    """Ranking heads runs these documents once for each, which is most of what analyses cost."""
    ranks = any(isinstance(analysis, HeadAblation) for analysis in plan.arm.spec.analyses)
    blocks_above = sum(
        source.block_count - 1 - condition.layers[-1] for condition in plan.conditions if ranks
    )
    conditions = len(plan.conditions) + blocks_above * source.head_count
    counts = {
        "documents": len(plan.prompts),
        "conditions": conditions,
        "trials": conditions * len(plan.prompts),
    }
    return {"task": plan.prepared_task.task.name, "arm": "(fitting)", **counts, "judge_calls": {}}


def _example(plan: ArmPlan, codec: TextCodec) -> dict[str, Any]:
    """The first document under the first condition, with its steered tokens in ⟦brackets⟧."""
    condition = plan.conditions[0]
    request = next((request for prompt in plan.prompts for request in prompt.requests), None)
    if request is None:
        return {"condition": condition.axes(), "prompt": ""}
    tokens = request.prompt + (request.continuation if isinstance(request, Score) else ())
    # The last token of a continuation is predicted, and never read.
    steered = [False] * (request.length + 1)
    if condition.positions:
        steered[:-1] = condition.positions.mask(len(request.prompt), request.length).tolist()
    which = condition.positions and condition.positions.which
    if isinstance(request, Generate) and request.thinking and which in PHASES_OF_POSITIONS:
        steered[len(tokens) - 1] = request.thinking.phase in PHASES_OF_POSITIONS[which]

    text, end = "", 0
    for is_steered, run in groupby(steered[: len(tokens)]):
        start, end = end, end + len(list(run))
        # Decoded with what comes before, on which a token's leading space can depend.
        piece = codec.decode(tokens[:end])[len(codec.decode(tokens[:start])) :]
        text += f"⟦{piece}⟧" if is_steered else piece
    if isinstance(request, Generate):
        text += _REPLY_PARTS.get(which, "⟦<reply>⟧" if any(steered[len(tokens) :]) else "<reply>")
    return {"condition": condition.axes(), "prompt": text}
