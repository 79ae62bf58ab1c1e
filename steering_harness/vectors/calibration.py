"""Finds the strengths at which interventions reach a mean concept score or a KL divergence on some texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steering_harness.base.errors import RunFailed
from steering_harness.base.progress import progress_bar
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Capture, EditTotals, MeasureKL, ModelVariant, Request, Tokens
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import IN_THE_REPLY, Positions

_TOLERANCE = 0.002
"""Of a concept score, or as a share of the square root of a KL divergence."""
_FURTHEST = 0.999
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class CalibrationTarget:
    intervention: Intervention
    kind: str
    """`concept_score` or `kl`. A negative KL is that divergence, reached by steering the other way."""
    value: float


class Calibrator:
    def __init__(self, engine: Engine, prompts: Sequence[Tokens], layers: Sequence[int]) -> None:
        self._engine, self._prompts, self._layers = engine, prompts, tuple(layers)

    @cached_property
    def typical_norms(self) -> dict[int, float]:
        """In the base model. The median ignores the first token, whose norm is often huge."""
        requests = [Capture(prompt, self._layers, "norms") for prompt in self._prompts]
        by_text = self._engine.run(requests, ModelVariant(0.0), "Measuring norms")
        # In very short texts, first tokens are too many for a median to ignore.
        start = int(len(self._prompts) < sum(map(len, self._prompts)) <= 3 * len(self._prompts))
        norms = np.median(np.hstack([each[:, start:] for each in by_text]), axis=1)
        if not np.isfinite(norms).all():
            raise RunFailed("the model's states held NaN or infinity")
        return dict(zip(self._layers, map(_rounded, norms), strict=True))

    def strengths(self, goals: Sequence[CalibrationTarget], weights: ModelVariant) -> list[float | None]:
        """None for a goal that is out of reach. The searches advance together, and so share their work."""
        from scipy.optimize.elementwise import find_root

        known = {goal: goal.value for goal in goals if _is_its_own_strength(goal)}
        sought = [goal for goal in goals if goal not in known]
        if not sought:
            return [known[goal] for goal in goals]

        def misses(dials: NDArray[np.float64], which: NDArray[np.int64]) -> NDArray[np.float64]:
            own = [sought[int(index)] for index in which]
            steerings = [self._set_to(goal, dial) for goal, dial in zip(own, dials, strict=True)]
            return np.array(list(map(_miss, own, self._measured(own, steerings, weights))))

        with progress_bar("Calibrating strengths", len(sought)) as advance:
            found = find_root(
                misses,
                tuple(np.array([self._range(goal, weights) for goal in sought]).T),
                args=(np.arange(len(sought)),),
                tolerances={"fatol": _TOLERANCE},
                maxiter=_MOST_STEPS,
                callback=lambda _: advance(0),
            )
        for goal, dial, miss in zip(sought, found.x, found.f_x, strict=True):
            # In half precision the measure is too coarse for the search to end any closer.
            if abs(miss) <= 10 * _TOLERANCE:
                known[goal] = self._set_to(goal, dial).strength
        return [known.get(goal) for goal in goals]

    def _set_to(self, goal: CalibrationTarget, dial: float) -> Intervention:
        """A dial from -1 to 1 spans each operator's strengths, and moves the concept score about evenly."""
        steering = goal.intervention
        operator = steering.plugin.value
        if operator.sets_score:
            strength = dial
        elif operator.largest_strength:
            strength = dial / (_FURTHEST / operator.largest_strength)
        else:
            state = sum(self.typical_norms[layer] for layer in steering.vectors) / len(steering.vectors)
            added = sum(float(np.linalg.norm(vector)) for vector in steering.vectors.values())
            strength = math.tan(dial * math.pi / 2) * state / added
        return replace(steering, strength=_rounded(strength))

    def _range(self, goal: CalibrationTarget, weights: ModelVariant) -> tuple[float, float]:
        if goal.kind == "concept_score":
            return -_FURTHEST, _FURTHEST
        steering, start = goal.intervention, 0.0
        operator = steering.plugin.value
        if not operator.rests_at_zero:
            # Such an operator disturbs the model least where it keeps the clean mean score.
            untouched = Intervention(steering.vectors, 0.0, steering.positions, site=steering.site)
            (score,) = self._measured([replace(goal, kind="concept_score")], [untouched], weights)
            start = score if operator.sets_score else math.asin(score) * 2 / math.pi
        return (start, _FURTHEST) if goal.value > 0 else (-_FURTHEST, start)

    def _measured(
        self, goals: Sequence[CalibrationTarget], steerings: Sequence[Intervention], weights: ModelVariant
    ) -> list[float]:
        """For each, the mean over its steered tokens."""
        requests: list[Request[Any]] = []
        block_count = self._engine.source.block_count
        for goal, steering in zip(goals, steerings, strict=True):
            for prompt in self._prompts:
                own = _for_measuring(steering, len(prompt))
                top = max(spot.layer for spot in own.spots(block_count))
                requests.append(
                    MeasureKL(prompt, intervention=own)
                    if goal.kind == "kl"
                    else Capture(prompt, (top,), intervention=own)
                )
        observed, means = iter(self._engine.observe(requests, weights, None)), []
        for goal, steering in zip(goals, steerings, strict=True):
            answers, parts, _ = zip(*(next(observed) for _ in self._prompts), strict=True)
            achieved = EditTotals.total(parts)
            total = (
                sum(answers) * len(steering.spots(block_count))
                if goal.kind == "kl"
                else achieved.concept_score
            )
            means.append(total / achieved.edits)
        return means


def measured_positions(positions: Positions, length: int) -> Positions:
    """A text has no reply, so its second half stands for one."""
    is_in_reply = positions.which in IN_THE_REPLY
    return Positions(tuple(range(length // 2, length))) if is_in_reply else positions


def _for_measuring(steering: Intervention, length: int) -> Intervention:
    steering = replace(steering, positions=measured_positions(steering.positions, length))
    # At exactly 0 the trial would be the clean one, which records no score.
    return replace(steering, strength=steering.strength or 1e-20)


def _is_its_own_strength(goal: CalibrationTarget) -> bool:
    operator = goal.intervention.plugin.value
    if goal.kind == "kl":
        return goal.value == 0 and operator.rests_at_zero
    return operator.sets_score


def _miss(goal: CalibrationTarget, measured: float) -> float:
    if goal.kind == "concept_score":
        return measured - goal.value
    # KL grows with the square of a small strength. Overflow is as far past the goal as can be.
    ratio = min(max(measured, 0) / max(abs(goal.value), 1e-30), 1e30) if math.isfinite(measured) else 1e30
    return math.sqrt(ratio) - 1


def _rounded(value: float) -> float:
    """So that rounding noise in the model seldom changes a setting, and with it every cache key."""
    return float(f"{value:.4g}")
