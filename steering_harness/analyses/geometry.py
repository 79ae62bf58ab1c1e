"""What becomes of an injected vector on its way to the top block."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steering_harness.analyses.context import AnalysisContext, cosines
from steering_harness.base.hashing import seed_from
from steering_harness.results.samples import Sample
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions
from steering_harness.vectors.controls import norm_matched_gaussian


def rotation(context: AnalysisContext) -> Iterator[Sample]:
    """At each block, the cosine between the change and the direction that changes share at the top."""
    by_layer = cosines(context.scored.changes, context.shared_change).T
    for layer, values in zip(context.scored.layers, by_layer, strict=True):
        yield from context.scored.scored_by({"cosine_to_direction": values}, read_layer=layer)


def affine_fit(context: AnalysisContext) -> list[Sample]:
    """How well the change at the top follows from the vector: by Av + b, by a multiple of v, or by b."""
    predictions = {
        "affine": context.predicted_changes,
        "scale": context.scored.injected,
        "shift": context.shared_change,
    }
    actual = context.scored.changes[:, -1]
    return context.scored.scored_by(
        {f"{name}_cosine": cosines(each, actual) for name, each in predictions.items()}
    )


def direction_injection(context: AnalysisContext) -> Iterator[Sample]:
    """The task's metrics when, in place of steering, something is added to the top block's last token."""
    scored, shared = context.scored, context.shared_change.astype(np.float32)
    top, last_token = scored.layers[-1], Positions("last_prompt")
    noise_seeds = [
        seed_from(context.seed, "top_noise", trial.prompt.document.identity) for trial in scored.trials
    ]
    additions = {
        "top_direction": [shared] * len(scored.trials),
        "top_prediction": list(context.predicted_changes),
        "top_vector": list(scored.injected),
        "top_noise": [norm_matched_gaussian(shared, seed) for seed in noise_seeds],
    }
    for arm, vectors in additions.items():
        steerings = [Intervention({top: vector.astype(np.float32)}, 1.0, last_token) for vector in vectors]
        changed = (
            replace(trial, requests=[replace(request, intervention=steering) for request in trial.requests])
            for trial, steering in zip(scored.trials, steerings, strict=True)
        )
        yield from scored.run_as(arm, changed)
