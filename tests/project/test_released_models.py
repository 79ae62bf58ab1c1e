"""An adapter, vectors and a predictor that version 0.1.0 made, with the values that it got from them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from places import DATA

from steering_harness import evaluate
from steering_harness.predictor.model import Predictor

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _unpacked(write):
    shutil.unpack_archive(DATA / "released_models.tar.xz", filter="data")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, -20.44083),
        ({"adapter": "adapter"}, -20.49338),
        ({"vector": "calm.safetensors"}, -18.58056),
        ({"vector": "calm.gguf"}, -18.58056),
    ],
)
def test_an_adapter_and_vectors_give_the_same_likelihood(tiny_folder, one_question, options, expected):
    results = evaluate(tiny_folder, "t.yaml", **options)
    assert results["samples"]["t"][0]["loglikelihoods"] == pytest.approx([expected], abs=1e-3)
    assert "adapter" not in options or results["model"]["training"]["layer"] == 1


def test_a_predictor_gives_the_same_probabilities_and_a_report(cli):
    predictor = Predictor.load(Path("predictor"))
    features = np.random.default_rng(0).standard_normal((2, len(predictor.record.columns)))
    expected = [0.32756, 0.37302, 0.29942, 0.32756, 0.37302, 0.29942]
    assert predictor.probabilities(features).ravel().tolist() == pytest.approx(expected, abs=1e-4)
    assert cli("report", "predictor")[0] == 0
    assert "strength_only" in Path("predictor/report.html").read_text(encoding="utf-8")
