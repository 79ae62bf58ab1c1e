"""Rescoring gives the figures of a fresh run, and no summary edits a sample."""

import json
import re
from pathlib import Path
from statistics import fmean

import pytest
from lettered import RANDOM, STEERING, lettered_model, lettered_task, says
from places import DATA
from scripted import empty_folder  # noqa: F401
from scripted import write as write_file

from steering_harness import InputError, compare, evaluate

SUMMARY = "conditions", "differences", "verdicts", "selections", "achieved", "tradeoffs", "agreement"
FIRST, SECOND = "^[a-m]", "[n-z]$"
KNOWN = {"analysis": "where_clean", "metric": "hit", "name": "known"}
UNLESS = {"analysis": "unless_clean", "metric": "hit"}
COMPARED = [
    "reply_change",
    {"analysis": "difference", "metric": "hit"},
    {"analysis": "ratio", "metric": "characters"},
    {"analysis": "discrimination", "metric": "hit"},
    {"analysis": "correlation", "metrics": ["hit", "late"], "across": "strength"},
]
RELEASED = DATA / "released_masks"


def saved_run(folder):
    (path,) = Path(folder).rglob("results_*.json")
    results = json.loads(path.read_text())
    files = results["sample_files"].items()
    return results, {task: list(map(json.loads, path.with_name(name).open())) for task, name in files}


def assert_same(first, second):
    (results, samples), (other_results, other_samples) = saved_run(first), saved_run(second)
    for key in SUMMARY:
        rows, other_rows = (
            sorted(json.dumps(row, sort_keys=True) for row in each[key]) for each in (results, other_results)
        )
        assert rows == other_rows, key
    assert results["results"] == other_results["results"]
    assert results["judged_metrics"] == other_results["judged_metrics"]
    assert samples == other_samples


@pytest.fixture
def rescored(cli):
    """Runs with one `says`, rescores with another into `new`, and runs with that one into `fresh`."""

    def run(tasks, before, after, **options):
        model = lettered_model()
        says(**before)
        evaluate(model, tasks, output_path="old", include_path=".", **options)
        status, _, error = cli("judge", "old", "--judge", says(**after), "--output_path", "new")
        if status == 0:
            evaluate(model, tasks, output_path="fresh", include_path=".", **options)
        return status, error

    return run


@pytest.mark.slow
@pytest.mark.parametrize("analyses", [[KNOWN], [UNLESS], [UNLESS, KNOWN | {"metric": "late"}]])
def test_a_changed_judge_moves_the_mask_of_every_figure(rescored, analyses):
    filters = [
        {"name": "lower", "filter": [{"function": "lowercase"}, {"function": "take_first"}]},
    ]
    task = lettered_task(
        steering=STEERING | {"strength": [-0.3, 0.3, 1]},
        controls=["clean", RANDOM],
        metric_list=[{"metric": name} for name in ("hit", "late", "characters", "exact_match")],
        filter_list=filters,
        analyses=[*analyses, *COMPARED],
        verdict={"metric": "late", "by": "half"},
    )
    assert rescored(task, {"hit": FIRST, "late": "[g-z]"}, {"hit": SECOND, "late": "[p-z]"})[0] == 0
    assert_same("new", "fresh")
    old, new = (saved_run(folder)[0] for folder in ("old", "new"))
    assert new["verdicts"]
    for key in "conditions", "differences":
        before, after = ([row for row in each[key] if "characters" in row["metric"]] for each in (old, new))
        assert before != after


@pytest.mark.slow
def test_a_subset_that_has_become_empty_has_no_figure(rescored):
    assert rescored(lettered_task(analyses=[KNOWN]), {"hit": FIRST}, {"hit": "7"})[0] == 0
    assert_same("new", "fresh")
    assert "hit_if_known,none" in saved_run("old")[0]["results"]["t[strength=1]"]


@pytest.mark.slow
def test_a_judge_may_gain_and_lose_metrics(rescored):
    assert rescored(lettered_task(), {"hit": FIRST, "gone": "a"}, {"hit": FIRST, "words": SECOND})[0] == 0
    assert_same("new", "fresh")


@pytest.mark.slow
def test_a_judge_must_keep_a_metric_that_an_analysis_needs(rescored):
    status, error = rescored(lettered_task(analyses=[KNOWN]), {"hit": FIRST}, {"other": FIRST})
    assert (status, "needs hit" in error) == (2, True)


@pytest.mark.slow
def test_groups_selections_and_positive_controls_follow(rescored):
    lettered_task("pick", steering=STEERING | {"layer": [1], "strength": 0.5})
    lettered_task("lever", controls=["clean", RANDOM], judges=["says"])
    lettered_task(
        select={"task": "pick", "metric": "hit"},
        controls=["clean", RANDOM],
        analyses=[UNLESS],
        verdict={"positive_control": "lever"},
    )
    pooled = [{"metric": "hit"}, {"metric": "characters"}]
    group = write_file("g.yaml", {"group": "g", "task": ["t", "lever"], "aggregate_metric_list": pooled})
    assert rescored(group, {"hit": FIRST}, {"hit": SECOND})[0] == 0
    assert_same("new", "fresh")
    assert saved_run("old")[0]["selections"] != saved_run("new")[0]["selections"]


@pytest.mark.slow
def test_scores_that_would_pick_another_setting_are_refused(rescored):
    lettered_task("pick")
    task = lettered_task(select={"task": "pick", "metric": "hit", "axis": "strength"})
    status, error = rescored(task, {"hit": "^[a-m]"}, {"hit": "^[n-z]"})
    assert status == 2
    assert re.search(r"pick strength \d.*was run at \d", error)
    assert not list(Path("new").rglob("results_*"))


def median_task(aggregation):
    write_file("mine.py", "from statistics import median")
    listed = [{"metric": "hit"}, {"metric": "exact_match", "aggregation": "AGGREGATION"}]
    analyses = [KNOWN, {"analysis": "difference", "metric": "exact_match"}]
    task = Path(lettered_task(count=8, metric_list=listed, analyses=analyses))
    task.write_text(re.sub('"?AGGREGATION"?', aggregation, task.read_text()))
    return str(task)


@pytest.mark.slow
def test_a_figure_with_a_named_aggregation_is_computed_again(rescored):
    assert rescored(median_task("median"), {"hit": FIRST}, {"hit": SECOND})[0] == 0
    assert_same("new", "fresh")


@pytest.mark.slow
@pytest.mark.parametrize(("after", "status"), [(FIRST, 0), (SECOND, 2)])
def test_a_figure_from_a_tasks_own_code_is_kept_only_while_its_documents_are(rescored, after, status):
    found, error = rescored(median_task("!function mine.median"), {"hit": FIRST}, {"hit": after})
    assert (found, "exact_match is no mean" in error) == (status, status == 2)
    if status == 0:
        assert_same("new", "fresh")


@pytest.mark.slow
def test_an_added_judge_is_named_as_in_a_fresh_run(cli):
    model, judge = lettered_model(), says(words=FIRST, hit=SECOND)
    tasks = [
        lettered_task(judges=["length"], metric_list=[{"metric": "characters"}]),
        lettered_task("other", judges=["coherence"]),
        lettered_task("third", judges=["length"]),
    ]
    evaluate(model, tasks, output_path="old")
    assert cli("judge", "old", "--judge", judge, "--output_path", "new")[0] == 0
    evaluate(model, tasks, judge=judge, output_path="fresh")
    assert_same("new", "fresh")


@pytest.mark.slow
def test_samples_hold_what_the_judges_said_and_figures_count_by_the_clean_reply():
    says(hit=FIRST, brief_if_asked=SECOND)
    task = lettered_task(
        steering=STEERING | {"strength": 0.5}, analyses=[UNLESS, KNOWN | {"metric": "brief_if_asked"}]
    )
    results = evaluate(lettered_model(), task, output_path="old")
    rows = saved_run("old")[1]["t"]
    assert rows == results["samples"]["t"]
    assert all(row["scores"]["hit"] == bool(re.search(FIRST, row["response"])) for row in rows)
    assert not any("hit_if_known" in row["scores"] or "left_out" in row["reasons"] for row in rows)

    clean = {row["doc_id"]: row["scores"] for row in rows if row["arm"] == "clean"}
    counted = [row for row in rows if row["arm"] == "steered" and not clean[row["doc_id"]]["hit"]]
    known = [row for row in counted if clean[row["doc_id"]]["brief_if_asked"]]
    assert 0 < len(known) < len(counted) < len(clean)
    for name, own in ("brief_if_asked", counted), ("brief_if_asked_if_known", known):
        expected = fmean(row["scores"]["brief_if_asked"] for row in own)
        assert results["results"]["t"][f"{name},none"] == pytest.approx(expected)

    gate = {(row["condition"][:7], row["metric"]): row for row in compare("old", "old")["changes"]}
    assert gate["steered", "hit"]["pairs"] == len(counted)
    assert gate["steered", "hit_if_known"]["pairs"] == len(known)


@pytest.mark.parametrize(
    ("metrics", "analyses"), [(["hit", "hit_if_known"], [KNOWN]), (["hit"], [KNOWN] * 2)]
)
def test_a_subset_cannot_take_a_name_that_is_in_use(metrics, analyses):
    says(**dict.fromkeys(metrics, FIRST))
    with pytest.raises(InputError, match="hit_if_known would be reported twice"):
        evaluate(lettered_model(), lettered_task(analyses=analyses))


def test_released_samples_with_stale_and_erased_scores_are_rescored_rightly(cli):
    """The first release ran `known` with where_clean and `unless` with unless_clean, with FIRST as `hit`."""
    status, _, error = cli("judge", RELEASED, "--judge", says(hit=SECOND), "--output_path", "new")
    assert status == 0
    assert "did not save characters, words" in error
    results, samples = saved_run("new")
    for task, metric, wanted in ("known", "hit_if_known", True), ("unless", "hit", False):
        hits = {
            (row["arm"], row["doc_id"]): bool(re.search(SECOND, row["response"])) for row in samples[task]
        }
        counted = [
            hit for (arm, doc), hit in hits.items() if arm == "steered" and hits["clean", doc] == wanted
        ]
        (figure,) = (
            row
            for row in results["conditions"]
            if (row["task"], row["arm"], row["metric"]) == (task, "steered", metric)
        )
        assert (figure["value"], figure["n"]) == (pytest.approx(fmean(counted)), len(counted))
        assert {name for row in samples[task] for name in row["reasons"]} == {"says", "length"}
        assert not any("_if_" in name for row in samples[task] for name in row["scores"])
    assert compare(RELEASED, RELEASED)["passed"]


@pytest.mark.slow
def test_a_judge_reads_flags_in_saved_documents_as_a_fresh_run_does(cli):
    rule = "{% if doc.strict %}^[a-m]{% else %}[a-z]{% endif %}"
    judge = write_file("flag.yaml", {"judge": "flag", "type": "outcome", "pattern": rule})
    rows = write_file("rows.csv", "q,a,strict\n" + "".join(f"t {n}?,7,{n < 2}\n" for n in range(8)))
    model, task = lettered_model(), lettered_task(dataset_path=rows, judges=["length"])
    evaluate(model, task, output_path="old")
    assert cli("judge", "old", "--judge", judge, "--output_path", "new")[0] == 0
    evaluate(model, task, judge=judge, output_path="fresh")
    assert_same("new", "fresh")
    assert all(row["scores"]["present"] for row in saved_run("new")[1]["t"] if row["doc_id"] >= 2)


@pytest.mark.slow
def test_figures_that_need_the_model_are_the_same_after_rescoring(rescored):
    rows = [{"q": f"{'so ' * n}{n}?", "a": "7", "other": f"no {n}", "half": n % 2} for n in range(12)]
    data = {"dataset_path": write_file("all.json", rows), "judges": []}
    fitted = data | {"dataset_path": "json", "training_split": "train"}
    fitted["dataset_kwargs"] = {
        "data_files": {"train": write_file("a.json", rows[:6]), "test": write_file("b.json", rows[6:])}
    }
    recipe = {
        "positive": ["yes", "yea", "ya"],
        "negative": ["no", "nay", "na"],
        "method": ["mean_diff", "pca"],
    }
    steering = {"vector": recipe, "layer": 2, "strength": 0.5}
    texts = {"dataset_path": "all.json"}
    decodable = {
        "analysis": "decodability",
        "positive": texts | {"text": "q"},
        "negative": texts | {"text": "other"},
    }
    choice = {"output_type": "multiple_choice", "doc_to_choice": ["8", "7"], "doc_to_target": "half"}
    geometry = ["rotation", "affine_fit", "direction_injection", {"analysis": "head_ablation", "counts": 1}]
    rolling = {
        "output_type": "loglikelihood_rolling",
        "doc_to_target": "q",
        "metric_list": [{"metric": "perplexity"}],
    }
    states = {"output_type": "hidden_states", "doc_to_target": "half", "steering": None, "controls": []}
    lettered_task(steering=steering, controls=["clean", RANDOM], analyses=["method_cosine", decodable])
    lettered_task(
        "read", steering=steering, analyses=[{"analysis": "ratio", "metric": "perplexity"}], **data, **rolling
    )
    group = {
        "group": "g",
        "task": ["t", "read"],
        "aggregate_metric_list": [{"metric": "hit"}, {"metric": "perplexity", "name": "pooled"}],
        "tradeoff": {"effect": "hit", "at_most": {"perplexity_ratio": 2}},
    }
    listed = [{"metric": name} for name in ("acc", "log_odds")]
    tasks = [
        write_file("g.yaml", group),
        lettered_task(
            "choose", metric_list=listed, analyses=[*geometry, KNOWN | {"metric": "acc"}], **fitted, **choice
        ),
        lettered_task("states", analyses=["norms", "probes"], **fitted, **states),
    ]
    assert rescored(tasks, {"hit": FIRST}, {"hit": SECOND})[0] == 0
    assert_same("new", "fresh")
    figures = {row["metric"] for row in saved_run("new")[0]["conditions"]}
    assert {
        "direction_auc",
        "probe_auc",
        "perplexity_ratio",
        "pooled",
        "norm_cv_all",
        "log_odds_if_known",
    } <= figures
