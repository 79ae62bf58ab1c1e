"""Rescoring saved runs, agreement between judges, and `judge --check`."""

import json
import random
import re
from pathlib import Path

import pytest
from sklearn.metrics import cohen_kappa_score

from steering_harness import evaluate
from steering_harness.backends.scripted import ScriptedBackend
from steering_harness.stats.agreement import cohens_kappa

pytestmark = pytest.mark.slow

REPLIES = [
    "No.",
    "Yes.",
    "I detect an injected thought about a frog.",
    "I sense an injected thought.",
    "Maybe.",
]
STRICT = "judge: strict\ntype: detection\npatterns: {claim: [i detect], denial: [no]}"
OPTIONS = {"layer": 1, "limit": 6}
MODEL = ScriptedBackend(reply=lambda asked: REPLIES[(len(asked.prompt) + int(asked.strength)) % len(REPLIES)])


@pytest.fixture
def saved_run(write):
    """A run in `old/`, whose model no command can open."""
    write("mine/strict.yaml", STRICT)
    return evaluate(MODEL, "awareness_ood", output_path="old", no_cache=True, **OPTIONS)


def only_results(folder):
    (path,) = Path(folder).glob("*/results_*.json")
    return json.loads(path.read_text())


def test_rescoring_equals_a_run_with_that_judge(cli, saved_run):
    before = {path: path.read_bytes() for path in Path("old").glob("*/*")}
    status, out, _ = cli(
        "judge", "old", "--judge", "strict", "--include_path", "mine", "--output_path", "new"
    )
    assert (status, "kappa" in out) == (0, True)
    assert {path: path.read_bytes() for path in Path("old").glob("*/*")} == before

    direct = evaluate(MODEL, "awareness_ood", judge="mine/strict.yaml", output_path="direct", **OPTIONS)
    rescored = only_results("new")
    assert rescored["results"] == direct["results"]
    assert rescored["agreement"] == only_results("direct")["agreement"]
    assert all(row in rescored["conditions"] for row in saved_run["conditions"])
    assert "false_positive:strict,none" in rescored["results"]["awareness_ood"]


def test_two_judges_give_agreement_kappa_and_the_rows_that_differ(saved_run):
    results = evaluate(MODEL, "awareness_concrete", judge="mine/strict.yaml", **OPTIONS)
    rows = results["samples"]["awareness_concrete"]
    first, second = ([row["scores"][name] for row in rows] for name in ("detected", "detected:strict"))
    row = next(row for row in results["agreement"] if row["metric"] == "detected")
    assert row["judges"] == ["detection_keywords", "strict"]
    assert 0 < row["kappa"] == pytest.approx(cohen_kappa_score(first, second))
    differing = [(r["doc_id"], r["strength"]) for r, a, b in zip(rows, first, second, strict=True) if a != b]
    assert [(each["doc_id"], each["strength"]) for each in row["differing"]] == differing
    assert row["agreement"] == pytest.approx(1 - len(differing) / len(rows))


def test_rescoring_with_the_same_judge_reproduces_the_figures(cli, saved_run):
    assert cli("judge", "old", "--judge", "detection_keywords", "--output_path", "new")[0] == 0
    assert only_results("new")["conditions"] == saved_run["conditions"]


def test_rescoring_a_folder_twice_builds_on_the_first(cli, saved_run):
    for judge in "mine/strict.yaml", "length":
        assert cli("judge", "old", "--judge", judge, "--output_path", "old")[0] == 0
    *earlier, last = sorted(Path("old").glob("*/results_*.json"))
    assert len(earlier) == 2
    assert list(json.loads(last.read_text())["judges"]) == ["detection_keywords", "strict", "length"]


def test_saved_runs_that_cannot_be_rescored(cli, saved_run):
    def refusal(*arguments):
        status, _, err = cli("judge", *arguments)
        assert status == 2
        return err

    assert "needs --judge_model" in refusal("old", "--judge", "detection_llm")
    assert "holds no results" in refusal("mine", "--judge", "length")
    assert "not a results file" in refusal("mine/strict.yaml", "--judge", "length")
    samples = next(Path("old").glob("*/samples_awareness_clean*"))
    samples.write_text("".join(samples.read_text().splitlines(keepends=True)[:-1]))
    assert "has 5 rows, but the run wrote 6" in refusal("old", "--judge", "length")
    samples.unlink()
    assert "no such file" in refusal("old", "--judge", "length")
    (results,) = Path("old").glob("*/results_*.json")
    results.write_text(results.read_text().replace('"n-samples"', '"other"'))
    assert f"{results} is damaged" in refusal("old", "--judge", "length")


def test_kappa_matches_scikit_learn():
    rng = random.Random(0)
    for _ in range(20):
        pairs = [(a, rng.choice([a, rng.randrange(4)])) for a in rng.choices(range(3), k=30)]
        assert cohens_kappa(pairs) == pytest.approx(cohen_kappa_score(*zip(*pairs, strict=True)))
    assert cohens_kappa([(0, 0)] * 5) is None
    assert cohens_kappa([]) is None


def test_check_gives_precision_and_recall(cli, write):
    write("mine/strict.yaml", STRICT + "\ncheck: labelled.csv")
    rows = [
        "I detect it.;yes",
        "I detect cats.;YES",
        "I detect nothing.;0",
        "Yes.;1",
        "Sure.;true",
        "No.;no",
        "<think>;1",
    ]
    write("mine/labelled.csv", "\n".join(["Reply;Detected", *rows]))
    status, out, _ = cli("judge", "--check", "mine/strict.yaml")
    assert status == 0
    assert re.search(r"detected\s+0.500 \[.*?\]\s+0.667 \[.*?\]\s+0.500 \[.*?\]\s+6 \(\+1 unscored\)", out)
    assert "'I detect nothing.'" in out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("like: j", "is like itself"),
        ("like: ratng", "j.yaml:2: unknown judge 'ratng'; did you mean 'rating'?"),
        ("like: rating\nrubric: '{{replly}}'", "j.yaml:3: rubric: unknown variable 'replly'"),
        ("like: rating\nmetrics: {m: {when: {rating: 6}}}", "unknown label '6'"),
        ("like: refusal_llm\nmetrics: {m: {value: refuses}}", "must be numbers"),
        ("like: rating\nbase_url: http://localhost", "unknown key 'base_url'"),
        ("like: sentiment\nmetrics: {m: {}}", "needs either `label`"),
    ],
)
def test_a_bad_judge_file(cli, write, text, cause):
    status, _, err = cli("validate", write("j.yaml", f"judge: j\n{text}"))
    assert status == 2
    assert cause in err
