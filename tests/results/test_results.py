"""`Results`: as a dictionary, as records, as DataFrames and in print, from a run and from its files."""

import copy
import json
import pickle
import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
from places import DATA, RELEASED, ROOT

from steering_harness import InputError, Results, evaluate, load_results
from steering_harness.backends.scripted import ScriptedBackend

TASK = {
    "task": "mood",
    "dataset_path": [{"q": f"Day {n}?", "kind": {"n": n}} for n in range(6)],
    "doc_to_text": "q",
    "steering": {"vector": [1.0] * 16, "layer": 1, "strength": [1, 2]},
    "controls": ["clean", {"name": "random", "like": "random", "directions": 2}],
}


def glad(reply):
    return "glad" in reply


def run(**options):
    """At strength s, the first 2s documents are glad."""
    backend = ScriptedBackend(
        reply=lambda a: "I am glad." if int(a.prompt[4]) < 2 * a.strength else "I am here."
    )
    return evaluate(backend, options.pop("task", TASK), **{"judge": glad, "no_cache": True} | options)


@pytest.fixture
def results(write):
    return run(output_path="out")


def test_it_is_the_dictionary_of_its_files(results):
    (path,) = Path("out").rglob("results_*.json")
    saved = json.loads(path.read_text())
    rows = list(map(json.loads, path.with_name(saved["sample_files"]["mood"]).read_text().splitlines()))
    assert json.loads(json.dumps(results)) == saved | {"samples": {"mood": rows}}
    assert results["results"]["mood[strength=2]"]["glad,none"] == pytest.approx(4 / 6)


def test_a_saved_run_loads_as_it_was_returned(results):
    (path,) = Path("out").rglob("results_*.json")
    for place in "out", path:
        loaded = load_results(place)
        assert isinstance(loaded, Results)
        assert json.dumps(loaded, sort_keys=True) == json.dumps(results, sort_keys=True)
        assert loaded.conditions == results.conditions


def test_frames_have_a_row_for_each_record_and_a_column_for_each_axis(results):
    figures = results.to_frame().query("metric == 'glad' and arm == 'steered'")
    assert dict(zip(figures.strength, figures.value, strict=True)) == pytest.approx({1: 2 / 6, 2: 4 / 6})
    samples = results.to_frame("samples")
    assert (
        samples.query("arm == 'steered'").groupby("strength").glad.mean().tolist() == figures.value.tolist()
    )
    assert set(samples["doc.kind.n"]) == set(range(6))
    differences = results.to_frame("differences").query("metric == 'glad' and against == 'clean'")
    assert differences.query("arm == 'steered'").up.tolist() == [2, 4]
    assert results.to_frame("verdicts")["evidence.effect.value"].tolist() == pytest.approx([4 / 6])
    with pytest.raises(InputError, match="did you mean 'samples'"):
        results.to_frame("sample")


def test_an_empty_table_has_its_columns(write):
    frame = run(task=TASK | {"controls": []}).to_frame("differences")
    assert frame.query("against == 'clean' and p_holm < 0.05").empty


def test_a_metric_cannot_take_a_column_of_the_samples(write):
    def answer(reply):
        return 7

    frame = run(judge=answer).to_frame("samples")
    assert (set(frame["scores.answer"]), set(frame.answer)) == ({7}, {"I am glad.", "I am here."})


@pytest.mark.slow
def test_it_prints_as_a_short_table_in_which_text_stays_text(write):
    results = run(task=TASK | {"controls": [{"name": "random", "like": "random", "directions": 30}]})
    text = repr(results)
    assert re.search(r"mood\[strength=2\] +glad +0.6667 +\[0.3, 0.9032\] +6", text)
    assert len(text.splitlines()) < 25
    hostile = [row.changed(entry="<script>") for row in results.conditions]
    page = Results(results.record.changed(conditions=hostile), None)._repr_html_()
    assert ("<script>" in page, "&lt;script&gt;" in page) == (False, True)


def test_it_can_be_copied_and_pickled(results):
    results["note"] = "mine"
    for same in copy.deepcopy(results), pickle.loads(pickle.dumps(results)):
        assert same == results
        assert same.to_frame("samples").equals(results.to_frame("samples"))


def test_samples_are_frozen(results):
    sample = results.samples["mood"][0]
    with pytest.raises(FrozenInstanceError):
        sample.arm = "clean"
    for mapping in sample.scores, sample.axes, sample.reasons:
        with pytest.raises(TypeError, match="frozen"):
            mapping["glad"] = 1


@pytest.mark.slow
def test_a_folder_of_several_runs_is_ambiguous_but_a_rescored_one_is_not(results, cli):
    assert cli("judge", "out", "--judge", "length", "--output_path", "out")[0] == 0
    assert "words" in load_results("out").to_frame("samples")
    run(output_path="out")
    with pytest.raises(InputError, match="holds 2 runs"):
        load_results("out")


@pytest.mark.parametrize(
    "path",
    [
        *RELEASED.rglob("results_*.json"),
        *DATA.glob("released_masks/results_*"),
        *ROOT.glob("leaderboards/results/**/results_*"),
    ],
    ids=lambda path: path.parent.name,
)
def test_released_files_open_whole(path):
    saved, results = json.loads(path.read_text(encoding="utf-8")), load_results(path)
    # One of them holds a secret in its configuration, which is taken out.
    assert {key: results[key] for key in saved if key != "configs"} == {
        k: v for k, v in saved.items() if k != "configs"
    }
    assert len(results.to_frame()) == len(saved["conditions"])
    for task, name in saved["sample_files"].items():
        if not path.with_name(name).exists():
            with pytest.raises(InputError, match="not beside"):
                results.to_frame("samples")
            continue
        rows = map(json.loads, path.with_name(name).read_text(encoding="utf-8").splitlines())
        for row, loaded in zip(rows, results["samples"][task], strict=True):
            assert list(row.pop("reasons").values()) == list(loaded["reasons"].values())
            assert row.items() <= loaded.items()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "old", "new", "cause"),
    [
        ("results_*", '"n_unscored": 0', '"n_unscored": "none"', "n_unscored"),
        ("results_*", '"hashes": {\n    "mood"', '"hashes": {\n    "other"', "hashes lacks 'mood'"),
        ("samples_*", '"doc_id":0', '"doc_id":[]', "doc_id"),
        ("samples_*", '"trial":', '"trail":', "trial"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(results, pattern, old, new, cause):
    (path,) = Path("out").rglob(pattern)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{path.name} is damaged.*{cause}"):
        load_results("out")
