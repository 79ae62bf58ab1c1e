"""A user's analysis, in its short and long forms."""

import math
import re
from importlib.metadata import EntryPoint
from pathlib import Path
from statistics import median

import numpy as np
import pytest
from scipy import stats

from steering_harness import Analysis, InputError, compare, evaluate, load_results, write_reports
from steering_harness.backends.scripted import ScriptedBackend

pytestmark = pytest.mark.slow

COUNT = 40
TASK = {
    "task": "t",
    "dataset_path": [{"q": f"{n:02}"} for n in range(COUNT)],
    "doc_to_text": "q",
    "judges": ["length"],
    "steering": {"vector": [0.25] * 16, "layer": 1, "strength": 2},
    "controls": ["clean"],
}
WORDS = "the quick brown fox jumps over one lazy dog and then runs away"


def length(number, strength):
    return 3 + number % 7 + int(strength)


def backend():
    return ScriptedBackend(reply=lambda a: " ".join(WORDS.split()[: length(int(a.prompt), a.strength)]))


def run(*analyses, **options):
    return evaluate(backend(), TASK | {"analyses": list(analyses)}, no_cache=True, **options)


def figures(results, metric):
    return {row.arm: row for row in results.conditions if row.metric == metric}


def mean_words(samples):
    return sum(sample.scores["words"] for sample in samples) / len(samples)


def test_a_function_gets_a_figure_for_each_condition_with_an_interval():
    found = figures(run(mean_words), "mean_words")
    for arm, strength in ("steered", 2), ("clean", 0):
        lengths = [length(n, strength) for n in range(COUNT)]
        assert (found[arm].value, found[arm].n) == (pytest.approx(np.mean(lengths)), COUNT)
        limits = stats.ttest_1samp(lengths, 0).confidence_interval()
        assert (found[arm].ci_low, found[arm].ci_high) == pytest.approx(limits, abs=0.1)


def test_a_function_in_a_file_takes_options_and_is_never_imported_from_results(write, cli):
    code = """
        from statistics import median
        open("imported", "w").close()
        def middle(samples, of):
            return {"median": median(s.scores[of] for s in samples), "nothing": None}
    """
    write("mine.py", code)
    write("rows.jsonl", TASK["dataset_path"])
    keys = "dataset_path: rows.jsonl\ndoc_to_text: q\njudges: length"
    write("t.yaml", f"task: t\n{keys}\nanalyses: [{{analysis: !function mine.middle, of: words}}]")
    results = evaluate(backend(), "t.yaml", output_path="out")
    assert figures(results, "median")["clean"].value == median(length(n, 0) for n in range(COUNT))
    assert figures(results, "nothing")["clean"].value is None

    Path("imported").unlink()
    assert load_results("out").conditions == results.conditions
    write_reports("out")
    status, _, error = cli("judge", "out", "--judge", "lists", "--output_path", "new")
    assert (status, "Run the task again with --judge" in error) == (2, True)
    assert not Path("imported").exists()


class Shift(Analysis):
    """How far steering moves the last prompt token's state, under an axis of its own."""

    needs_steering = True

    times: float = 1

    def collect(self, context):
        for above, changes in enumerate(context.scored.changes.transpose(1, 0, 2)[:2]):
            yield from context.scored.scored_by(
                {"shift": self.times * np.linalg.norm(changes, axis=1)}, above=above
            )


@pytest.mark.parametrize(
    "entry", [{"analysis": Shift, "times": 3}, Shift(times=3)], ids=["class", "instance"]
)
def test_a_class_reads_the_model_and_adds_an_axis(entry, write):
    results = run(entry, output_path="out")
    assert results["results"]["t[above=0]"]["shift,none"] == pytest.approx(3 * 2 * 1, rel=1e-5)
    assert results["configs"]["t"]["analyses"][0]["times"] == 3
    assert load_results("out").to_frame().query("metric == 'shift'").above.tolist() == [0, 1]
    assert sum(row["metric"] == "shift" for row in compare("out", "out")["changes"]) == 2


def test_rescoring_leaves_the_samples_of_an_installed_analysis_alone(write, cli, monkeypatch):
    entry_point = EntryPoint("shift", f"{__name__}:Shift", "steering_harness")
    monkeypatch.setattr("steering_harness.plugins.registry.installed", lambda: [entry_point])
    run("shift", "reply_change", output_path="old")
    assert cli("judge", "old", "--judge", "lists", "--output_path", "new")[0] == 0
    assert re.fullmatch(r"shift \(\w{32}\)", load_results("new")["configs"]["t"]["analyses"][0]["analysis"])
    assert load_results("new").conditions == run("shift", "reply_change", judge="lists").conditions


@pytest.mark.parametrize("twice", [[Shift(times=1), Shift(times=2)], [mean_words, mean_words]])
def test_two_analyses_never_share_a_figure(twice):
    with pytest.raises(InputError, match="already: give this one another name"):
        run(*twice)


def test_name_tells_two_uses_of_a_function_apart():
    results = run(mean_words, {"analysis": mean_words, "name": "again"})
    assert figures(results, "again")["clean"].value == figures(results, "mean_words")["clean"].value


def test_there_is_no_interval_where_resampling_misleads_or_fails():
    def distinct(samples):
        return len({sample.prompt for sample in samples}) / len(samples)

    def first(samples):
        return {sample.doc_id: sample.scores["words"] for sample in samples}[0]

    results = run(distinct, first)
    found = [figures(results, name)["clean"] for name in ("distinct", "first")]
    assert [(each.value, each.ci_low) for each in found] == [(1, None), (3, None)]


def test_collected_samples_do_not_hide_unscored_trials():
    task = TASK | {"judges": [lambda reply: None], "analyses": [Shift]}
    counts = evaluate(backend(), task, no_cache=True).record.trial_counts["t"]
    assert (counts.trials, counts.unscored) == (2 * COUNT, 2 * COUNT)


class ShortOnly(Analysis):
    def mask(self, samples):
        return [each if each.scores["words"] < 6 else each.leaving_out("too long") for each in samples]


def test_a_mask_changes_figures_and_no_score_and_readers_need_none_of_its_code(write):
    results = run(ShortOnly, output_path="out")
    short = [n for n in range(COUNT) if length(n, 0) < 6]
    clean = figures(results, "words")["clean"]
    assert (clean.n, clean.n_unscored) == (len(short), COUNT - len(short))
    assert None not in [row["scores"]["words"] for row in results["samples"]["t"]]
    gate = {
        row["condition"]: row["pairs"] for row in compare("out", "out")["changes"] if row["metric"] == "words"
    }
    assert gate["clean"] == len(short)


def with_method(**methods):
    return type("Mine", (Analysis,), {"__module__": __name__, **methods})


def edits_a_sample(samples):
    samples[0].scores["words"] = 0


@pytest.mark.parametrize(
    ("analysis", "fault"),
    [
        (lambda samples: 1 / 0, r"lambda raised ZeroDivisionError.*test_own_analyses.py:\d+"),
        (lambda samples: math.nan, "lambda: it gave nan"),
        (lambda samples: [1, 2], "lambda: it must return a number"),
        (lambda samples: {"words": 1}, "lambda: the task has a metric words already"),
        (edits_a_sample, "edits_a_sample raised TypeError: this mapping is frozen"),
        ({"analysis": mean_words, "top": 3}, "mean_words.*top"),
        ({"analysis": Shift, "time": 3}, "unknown key 'time'; did you mean 'times'"),
        (dict, "dict: it must be a function or a subclass of Analysis"),
        (with_method(collect=lambda _, c: c.scored.scored_by({"x": [1]})), "Mine: it gave 1 scores for x"),
        (
            with_method(collect=lambda _, c: c.scored.scored_by({"x": [math.nan] * COUNT})),
            "Mine: it gave nan",
        ),
        (
            with_method(collect=lambda _, c: c.scored.scored_by({"x": np.ones((COUNT, 2))})),
            r"Mine: it gave \[1",
        ),
        (
            with_method(collect=lambda _, c: c.scored.scored_by({"words": [1] * COUNT})),
            "a metric words already",
        ),
        (with_method(annotate=lambda _, t, s, e: [x.with_scores({"words": 99}) for x in s]), "words already"),
        (with_method(collect=lambda _, c: c.scored.scored_by({"x": [1] * COUNT}, n=1)), "cannot be named n"),
        (
            with_method(collect=lambda _, c: c.scored.scored_by({"x": [1] * COUNT}, head=(1, 2))),
            "axis head must",
        ),
        (with_method(collect=lambda _, c: [3]), "Mine: it must give samples"),
        (with_method(mask=lambda _, samples: samples[1:]), "Mine: it must return each of the 80 samples"),
        (with_method(summarise=lambda _, *__: [0.5]), "Mine: it must give estimates"),
    ],
)
def test_a_fault_names_the_analysis(analysis, fault):
    with pytest.raises(InputError, match=fault):
        run(analysis)
