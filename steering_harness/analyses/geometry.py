"""What becomes of an injected vector on its way to the top block."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from steering_harness.analyses.study import Study, cosines
from steering_harness.hashing import seed_from
from steering_harness.results.samples import Sample
from steering_harness.stats.intervals import Floats
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions
from steering_harness.vectors.controls import norm_matched_gaussian

_PENALTIES = np.logspace(-4, 3, 15)
"""As multiples of the mean squared length of a centred vector."""


def rotation(study: Study) -> Iterator[Sample]:
    """At each block, the cosine between the change and the direction that changes share at the top."""
    by_layer = cosines(study.scored.changes, _shared_change(study)).T
    for layer, values in zip(study.scored.layers, by_layer, strict=True):
        yield from study.scored.scored_by({"cosine_to_direction": values}, read_layer=layer)


def affine_fit(study: Study) -> list[Sample]:
    """How well the change at the top follows from the vector: by Av + b, by a multiple of v, or by b."""
    predictions = {
        "affine": _predicted(study),
        "scale": study.scored.injected,
        "shift": _shared_change(study),
    }
    actual = study.scored.changes[:, -1]
    return study.scored.scored_by(
        {f"{name}_cosine": cosines(each, actual) for name, each in predictions.items()}
    )


def direction_injection(study: Study) -> Iterator[Sample]:
    """The task's metrics when, in place of steering, something is added to the top block's last token."""
    scored, shared = study.scored, _shared_change(study).astype(np.float32)
    top, last_token = scored.layers[-1], Positions("last_prompt")
    noise_seeds = [
        seed_from(study.seed, "top_noise", trial.prompt.document.identity) for trial in scored.trials
    ]
    additions = {
        "top_direction": [shared] * len(scored.trials),
        "top_prediction": list(_predicted(study)),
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


def _shared_change(study: Study) -> Floats:
    return np.asarray(study.fitting.changes[:, -1].mean(axis=0))


def _predicted(study: Study) -> Floats:
    """There are fewer documents than dimensions, so this is a ridge fit, with its penalty by leave-one-out.

    It shrinks A towards the best multiple of the identity, because the residual stream carries v along.
    """
    from sklearn.linear_model import RidgeCV

    vectors, changes = study.fitting.injected, study.fitting.changes[:, -1]
    centred = vectors - vectors.mean(axis=0)
    if len(np.unique(vectors, axis=0)) == 1:
        return np.tile(_shared_change(study), (len(study.scored.trials), 1))
    spread = (centred**2).sum()
    multiple = (centred * changes).sum() / spread
    ridge = RidgeCV(_PENALTIES * spread / len(vectors)).fit(vectors, changes - multiple * vectors)
    return np.asarray(ridge.predict(study.scored.injected) + multiple * study.scored.injected)
