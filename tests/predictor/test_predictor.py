"""Training and testing the predictor, and the searches replayed from labels."""

import json
from pathlib import Path

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, f1_score
from study_files import NAME, write_study_file

from steering_harness.predictor.grids import LabelledGrids
from steering_harness.predictor.model import Predictor
from steering_harness.predictor.schema import FeatureSchema
from steering_harness.predictor.sources import read_tables
from steering_harness.predictor.table import FeatureTable, UnitCosts
from steering_harness.stats.classification import confusions, macro_f1
from steering_harness.stats.crossed import CrossedBootstrap

pytestmark = pytest.mark.slow


@pytest.fixture
def trained(cli):
    status, output, error = cli("predictor", "train", write_study_file("data"), "-o", "p", "--trials", 1)
    assert status == 0, error
    return json.loads(Path("p/metrics.json").read_text()), output


def test_a_predictor_learns_a_planted_signal_and_its_figures_follow_from_its_saved_trees(trained):
    metrics, output = trained
    assert min(metrics["macro_f1"]["predictor"].values()) > 0.9
    assert max(metrics["macro_f1"]["strength_only"].values()) < 0.65
    assert metrics["importance"]["layer"]["13"] > 0.9
    assert "ranked, K=1" in output

    data, record = np.load(f"data/{NAME}"), json.loads(Path("p/schema.json").read_text())
    split = {key: [int(name) for name in names] for key, names in record["split"].items()}
    assert (len(split["training_prompts"]), len(split["validation_prompts"])) == (4, 1)
    is_new = ~np.isin(data["sample_id"], split["training_prompts"] + split["validation_prompts"])
    rows = is_new & ~np.isin(data["concept_id"], split["seen_concepts"])
    said = xgboost.Booster(model_file="p/model.json").inplace_predict(data["X"][rows]).argmax(1)
    (figure,) = [f for f in metrics["figures"] if (f["model"], f["concepts"]) == ("predictor", "unseen")]
    assert figure["confusion"] == confusion_matrix(data["y"][rows], said).tolist()
    assert metrics["macro_f1"]["predictor"]["unseen"] == pytest.approx(
        f1_score(data["y"][rows], said, average="macro")
    )

    search = metrics["search"]
    assert search["floor"] == pytest.approx(6 / 300 + 1 / 8)
    first = next(
        p
        for p in search["points"]
        if (p["concepts"], p["strategy"], p["k"], p["threshold"]) == ("all", "ranked", 1, 0)
    )
    assert first["share_of_tokens"]["value"] == pytest.approx(search["floor"])
    assert first["successes_kept"]["value"] > 0.9
    assert first["successes_kept"]["ci_low"] < 0.95


def test_labels_outside_training_and_validation_never_reach_the_predictor(trained, cli):
    table = read_tables([Path("data")], None, None, None)
    split, data = Predictor.load(Path("p")).record.split, dict(np.load(f"data/{NAME}"))
    data["y"] = np.where(split.training(table) | split.validation(table), data["y"], (data["y"] + 1) % 3)
    np.savez(f"data/{NAME}", **data)
    assert cli("predictor", "train", "data", "-o", "q", "--trials", 1)[0] == 0
    for name in "model.json", "schema.json", "strength_only.json":
        assert Path("q", name).read_text() == Path("p", name).read_text()


def test_eval_repeats_the_metrics_and_refuses_what_does_not_fit(trained, cli):
    assert (
        cli("predictor", "eval", write_study_file("old", width=430), "--predictor", "p", "-o", "again")[0]
        == 0
    )
    assert json.loads(Path("again/metrics.json").read_text())["figures"] == trained[0]["figures"]
    other_model = write_study_file("other", NAME.replace("toy", "big"))
    Path("cut").mkdir()
    Path("cut", NAME).write_bytes(other_model.read_bytes()[:999])
    for arguments, cause in [
        (
            ("eval", other_model, "--predictor", "p"),
            "the predictor is for model 'toy', but the data has model 'big'",
        ),
        (("eval", write_study_file("deep", NAME.replace("10", "12")), "--predictor", "p"), "is for layer 10"),
        (("eval", "data", "--predictor", "data"), "holds no predictor"),
        (("train", "data", "other", "-o", "new"), "cannot be mixed"),
        (("train", write_study_file("narrow", width=400), "-o", "new"), "400 columns"),
        (("train", "cut", "-o", "new"), "expected the arrays"),
        (("train", "data", "-o", "p"), "already holds"),
    ]:
        status, _, error = cli("predictor", *arguments)
        assert (status, cause in error) == (2, True), error
    Path("p/model.json").write_text("")
    assert "is damaged" in cli("predictor", "eval", "data", "--predictor", "p")[2]
    Path("p/model.json").write_text(Path("p/strength_only.json").read_text())
    assert "other features" in cli("predictor", "eval", "data", "--predictor", "p")[2]


def tries_until_success(labels, order):
    order = list(order)
    return next((order[: n + 1] for n, place in enumerate(order) if labels[place] == 1), order)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.lists(st.integers(-1, 2), min_size=1, max_size=7), min_size=1, max_size=4), st.integers(1, 7)
)
def test_replayed_searches_equal_a_plain_loop(all_labels, k):
    rows = [(str(n), step, label) for n, labels in enumerate(all_labels) for step, label in enumerate(labels)]
    prompt, step, label = map(np.array, zip(*rows, strict=True))
    same, chances = np.full(len(rows), "x"), np.random.default_rng(k).random(len(rows))
    schema = FeatureSchema(replay="exact", model="m", layer=0, tokens=(0, 5), layers=(0, 1))
    lengths = np.full(len(rows), 10.0), np.full(len(rows), 40.0)
    grids = LabelledGrids(
        FeatureTable(
            schema, UnitCosts(0.5, None, None), same, label, same, prompt, same, step + 1.0, *lengths
        ),
        chances,
    )
    ranked, falling, halving = grids.ranked(k, 0.3), grids.in_order(grids.descending(), k), grids.bisecting()
    for n, labels in enumerate(all_labels):
        own, size = chances[prompt == str(n)], len(labels)
        tried = tries_until_success(
            labels, [p for p in sorted(range(size), key=lambda p: -own[p]) if own[p] >= 0.3][:k]
        )
        assert ranked.success[n] == any(labels[place] == 1 for place in tried)
        assert ranked.decoded_tokens[n] == 6 * size + 40 * len(tried)
        reading, replaying = 5 + 5 * size, 5 + 2.5 * size
        assert ranked.token_passes[n] == reading + replaying + 6 * size + 34 * len(tried)
        assert falling.judge_calls[n] == len(tries_until_success(labels, range(size)[::-1][:k]))
        assert sorted(halving[n][:size]) == list(range(size))
        if labels == sorted(labels) and min(labels) >= 0 and 1 in labels:
            assert len(tries_until_success(labels, halving[n])) <= size.bit_length()


def test_macro_f1_equals_scikit_learns_when_a_class_is_absent():
    truth, said = np.array([0, 0, 2, 2, 2]), np.array([0, 2, 2, 2, 0])
    assert macro_f1(confusions(truth, said, 3).sum(0)) == pytest.approx(
        f1_score(truth, said, average="macro")
    )


def test_the_crossed_interval_covers_when_both_factors_matter():
    random, covered = np.random.default_rng(0), 0
    concept, prompt = (axis.ravel() for axis in np.mgrid[:20, :15])
    resampled = CrossedBootstrap(concept.tolist(), prompt.tolist())
    for _ in range(200):
        values = random.normal(size=20)[concept] + random.normal(size=15)[prompt] + random.normal(size=300)
        estimate = resampled.ratio(values, np.ones(300))
        covered += estimate.low < 0 < estimate.high
    assert 180 <= covered < 200
