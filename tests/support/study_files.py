"""Made-up features in the form of the steerability study's files."""

from pathlib import Path

import numpy as np

NAME = "features__diffmean__toy__L10.npz"


def write_study_file(folder, name=NAME, width=414):
    """Column 3 shows how far a strength is from its pair's own window, which the strength alone does not."""
    random = np.random.default_rng(0)
    concept, prompt, step = (axis.ravel() for axis in np.mgrid[:20, :7, 1:9])
    offset = step - random.integers(1, 9, (20, 7))[concept, prompt]
    features = np.zeros((len(step), width), dtype=np.float32)
    features[:, 3], features[:, -1] = offset + random.normal(0, 0.2, len(step)), step / 5
    Path(folder).mkdir(exist_ok=True)
    arrays = {"concept_id": concept, "sample_id": prompt, "alpha": features[:, -1], "y": np.sign(offset) + 1}
    np.savez(Path(folder, name), X=features, **arrays)
    lengths = Path(folder, name.replace("features", "judgments")).with_suffix(".json")
    lengths.write_text('{"avg_response_tokens": 300}')
    return Path(folder, name)
