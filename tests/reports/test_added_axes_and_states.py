"""What an analysis adds, in tables, plots and the gate: axes of its own, or states and no figure."""

import json
from pathlib import Path

import pytest

from steering_harness import compare, evaluate
from steering_harness.analyses.protocol import Analysis
from steering_harness.cli.run import report
from steering_harness.reports.run_report import run_sections

ROWS = [{"text": f"Row {n}"} for n in range(4)]
STEERING = {"vector": {"positive": ["yes"], "negative": ["no"]}, "layer": 1, "strength": [1, 2]}


class Along(Analysis):
    """Scores 10 times the value's place in the list, plus the strength, plus any shift."""

    values: list[int | str]
    metric: str = "depth"
    shifted: int | str | None = None

    def collect(self, context):
        strength = context.scored.trials[0].condition.strength
        for place, value in enumerate(self.values):
            score = 10 * place + strength + 5 * (value == self.shifted)
            yield from context.scored.scored_by({self.metric: [score] * len(ROWS)}, word_place=value)


class Relates(Analysis):
    metrics: list[str]
    across: str


@pytest.fixture
def run(write):
    def run(*analyses, folder="out", **keys):
        task = {
            "task": "t",
            "dataset_path": ROWS,
            "doc_to_text": "text",
            "doc_to_target": "text",
            "analyses": list(analyses),
        }
        keys = keys or {"steering": STEERING, "controls": ["clean"], "output_type": "loglikelihood"}
        return evaluate("scripted", [task | keys], output_path=folder).record

    return run


def section_of(record):
    (section,) = run_sections(record)
    return section, {chart.title: chart.spec for chart in section.charts}


def page_text():
    return next(Path("out").rglob("report_*.html")).read_text(encoding="utf-8")


def test_a_numeric_axis_is_a_column_and_the_horizontal_axis(run, capsys):
    record = run(Along(values=[3, 7]))
    expected = {(1, 3, 1), (1, 7, 11), (2, 3, 2), (2, 7, 12)}
    report(record, [])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["task", "arm", "layer", "strength", "word_place", "depth", "n"] in lines
    for strength, place, value in expected:
        assert ["t", "steered", "1", str(strength), str(place), f"{value:.3f}"] in [
            cells[:6] for cells in lines
        ]

    section, charts = section_of(record)
    (layer,) = charts["depth by word place"]["layer"]
    assert {(p["series"], p["x"], p["value"]) for p in layer["data"]["values"]} == {
        (f"strength {strength}", place, value) for strength, place, value in expected
    }
    assert "lowest at strength 1, word place 3, and highest at strength 2, word place 7" in page_text()
    assert '"setting":"strength 2, word place 7"' in page_text()
    assert "word_place" in section.tables[0].header


def test_an_axis_of_names_tells_lines_apart(run):
    (layer,) = section_of(run(Along(values=["first", "last"])))[1]["depth by strength"]["layer"]
    assert {(p["series"], p["x"], p["value"]) for p in layer["data"]["values"]} == {
        ("word place first", 1, 1),
        ("word place first", 2, 2),
        ("word place last", 1, 11),
        ("word place last", 2, 12),
    }


def test_an_axis_with_one_value_tells_its_figures_from_the_tasks_own(run):
    section, _ = section_of(run(Along(values=[3], metric="acc")))
    _, header, rows = section.tables[0]
    labels = [tuple(row[: header.index("metric") + 1]) for row in rows]
    assert ("steered", "1", "2", "3", "acc") in labels
    assert len(set(labels)) == len(labels)


def test_the_gate_finds_a_change_at_one_value_of_the_axis(run):
    run(Along(values=[3, 7]), folder="baseline")
    run(Along(values=[3, 7], shifted=3), folder="new")
    changes = [row for row in compare("baseline", "new")["changes"] if row["status"] != "within tolerance"]
    assert [(row["status"], row["condition"], row["baseline"], row["new"]) for row in changes] == [
        ("changed", "steered, strength 1, word place 3", 1, 6),
        ("changed", "steered, strength 2, word place 3", 2, 7),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metrics", "across", "points"),
    [
        (["acc", "perplexity"], "strength", 2),
        (["acc"], "strength", 0),
        (["acc", "perplexity"], "no", 0),
    ],
)
def test_any_analysis_of_two_metrics_across_an_axis_gets_their_plot(run, metrics, across, points):
    spec = section_of(run(Relates(metrics=metrics, across=across)))[1].get("perplexity against acc")
    assert (len(spec["layer"][0]["data"]["values"]) if spec else 0) == points


def test_a_run_that_only_saves_states_is_no_failure(run, capsys):
    record = run("states", output_type="hidden_states")
    report(record, [])
    (file,) = Path("out").rglob("*.safetensors")
    assert capsys.readouterr().out.splitlines() == [
        "This run reports no figures.",
        f"The states of t are in {file.name}, beside the results.",
    ]
    assert file.name in page_text()
    assert "No trial could be scored" not in page_text()
    assert 'id="plots"' not in page_text()
    found = compare("out", "out", any_change=True)
    assert (found["passed"], [row["status"] for row in found["changes"]]) == (True, ["undefined"])


def test_the_gate_fails_if_the_states_are_no_longer_saved(run):
    for folder in "baseline", "new":
        run("states", folder=folder, output_type="hidden_states")
    (path,) = Path("new").rglob("results_*.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"state_files": {}}))
    assert [row["status"] for row in compare("baseline", "new")["changes"]] == ["missing"]
