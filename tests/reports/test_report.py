"""The run's page and its plots, without a browser."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from saved_runs import run_with_hostile_text

from steering_harness import evaluate
from steering_harness.reports.run_report import run_sections
from steering_harness.results.reading import read_run

ONE_LAYER = {"vector": {"positive": ["yes"], "negative": ["no"]}, "layer": 1, "strength": [1, 2, 4]}


def charts_in(results_file):
    (section,) = run_sections(read_run(results_file))
    return section, {chart.title: chart.spec for chart in section.charts}


def test_a_new_sweep_gets_curves_that_hold_its_figures_and_its_controls(write):
    results_file = run_with_hostile_text(write, steering=ONE_LAYER)
    assert (
        results_file.with_name(results_file.name.replace("results", "report")).with_suffix(".html").exists()
    )
    section, charts = charts_in(results_file)
    plotted = [
        each for layer in charts["characters by strength"]["layer"] for each in layer["data"]["values"]
    ]
    figures = [
        row for row in json.loads(results_file.read_text())["conditions"] if row["metric"] == "characters"
    ]
    assert sorted((p["series"], p.get("x", 0), p["value"], p["ci_low"]) for p in plotted) == sorted(
        (row["arm"], row["strength"], row["value"], row["ci_low"]) for row in figures
    )
    steered = [row["value"] for row in figures if row["arm"] == "steered"]
    assert f"{max(steered):.3f}" in section.findings[-1].lead


@pytest.mark.slow
def test_layers_by_strengths_give_heat_maps_that_can_be_saved(write, cli):
    results_file = run_with_hostile_text(write)
    assert len(charts_in(results_file)[1]["words by layer and strength, noise"]["data"]["values"]) == 4
    status, output, _ = cli("report", "out", "-o", "paper", "--plots", "svg,png")
    assert (status, Path(output.strip()).parent) == (0, Path("paper"))
    drawings, pictures = (sorted(Path("paper").glob(f"plots_*/*.{kind}")) for kind in ("svg", "png"))
    assert len(drawings) == len(pictures) == 6
    assert "layer steered" in "".join(ElementTree.parse(drawings[0]).getroot().itertext())
    assert pictures[0].read_bytes().startswith(b"\x89PNG")


def test_a_sensitive_task_keeps_its_texts_out_of_the_page(write, cli):
    run_with_hostile_text(write, sensitive=True, summary="")
    page = Path(cli("report", "out")[1].strip()).read_text(encoding="utf-8")
    assert "withheld" in page
    assert "thing 3" not in page
    assert "noise reply" not in page


def test_a_page_needs_no_samples_but_a_damaged_file_is_named(write, cli):
    results_file = run_with_hostile_text(write)
    next(Path("out").rglob("samples_*")).unlink()
    assert 'id="samples"' not in Path(cli("report", results_file)[1].strip()).read_text(encoding="utf-8")
    results_file.write_text(results_file.read_text().replace('"tradeoffs"', '"other"'))
    status, _, error = cli("report", results_file)
    assert (status, f"{results_file} is damaged" in error) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {
            "strength": [-1, 0.5],
            "positions": [[0, 1], "prompt"],
            "seed": 7,
            "limit": 2,
            "apply_chat_template": True,
        },
        {
            "strength": {"kl": [0.1]},
            "gen_kwargs": {"max_gen_toks": 2},
            "model_args": "dtype=float64,token=SECRET",
        },
        {
            "set": {"doc_to_text": "It's: {{concept}}", "steering.layer": [2]},
            "judge": ["lists", "emoji"],
            "judge_model_args": "api_key=SECRET",
        },
    ],
)
def test_the_recorded_command_repeats_a_run_from_python(write, cli, tiny_folder, options):
    run_with_hostile_text(write, steering=ONE_LAYER, summary="")
    first = evaluate(tiny_folder, "mine.yaml", **options)
    assert "SECRET" not in first["run"]["command"]
    status, _, error = cli(*shlex.split(first["run"]["command"])[1:], "-o", "again")
    assert status == 0, error
    again = json.loads(next(Path("again").rglob("results_*")).read_text())
    assert (again["hashes"], again["conditions"]) == (first["hashes"], first["conditions"])
