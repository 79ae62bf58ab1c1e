"""The task's metrics when, in place of steering, something is added to the top block's last token."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from steering_harness.analyses.kinds._geometry import OfInjection
from steering_harness.base.hashing import seed_from
from steering_harness.results.samples import Sample
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions
from steering_harness.vectors.controls import norm_matched_gaussian

if TYPE_CHECKING:
    from steering_harness.analyses.context import AnalysisContext


class DirectionInjection(OfInjection):
    def collect(self, context: AnalysisContext) -> Iterator[Sample]:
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
            steerings = [
                Intervention({top: vector.astype(np.float32)}, 1.0, last_token) for vector in vectors
            ]
            changed = (
                replace(
                    trial, requests=[replace(request, intervention=steering) for request in trial.requests]
                )
                for trial, steering in zip(scored.trials, steerings, strict=True)
            )
            yield from scored.run_as(arm, changed)


PLUGIN = DirectionInjection
