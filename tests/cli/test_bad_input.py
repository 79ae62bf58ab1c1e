"""Bad input gets one message that names the cause, and status 2, before any weights load."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from places import DATA
from safetensors.numpy import save_file
from tiny import WIDTH

from steering_harness.backends.hf.checkpoint import Checkpoint

CITY = DATA / "city"


@pytest.fixture
def refusal(cli, tiny_folder, monkeypatch):
    monkeypatch.setattr(Checkpoint, "_load", lambda _: pytest.fail("weights were loaded"))
    shutil.copytree(CITY, "mine")

    def run(*options):
        model = () if "--model" in options else ("--model", tiny_folder)
        status, out, err = cli(*model, "--include_path", "mine", *options)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert not Path("results").exists()
        return err

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tasks", "awareness_od"], "did you mean 'awareness_ood'"),
        (["--strenght", "2"], "did you mean --strength"),
        (["--model", "./no/such/folder"], "cannot open model './no/such/folder'"),
        (["--model", "hf"], "pretrained=NAME"),
        (["--model_args", "dtyp=float32"], "did you mean 'dtype'"),
        (["--adapter", "mine"], "is no PEFT folder"),
        (["--adapter_scale", "0.5"], "needs --adapter"),
        (["--set", "adapter_scale=0.5"], "needs --adapter"),
        (["--set", "steering.vector.method=svn"], "did you mean 'svm'"),
        (["--set", "steering.vector.layer_offset=-4"], "block -1 does not exist"),
        (["--set", "controls=manifold_noise"], "needs at least 10"),
        (["--set", "held_out=town"], "held_out: unknown field 'town'"),
        (["--set", "analyses=[rotaton]"], "did you mean 'rotation'"),
        (["--set", "analyses=[rotation]"], "needs output_type: multiple_choice"),
        (["--set", "analyses=[{analysis: discrimination, metric: detect}]"], "did you mean 'detected'"),
        (["--layer", "4"], "blocks are 0 to 3"),
        (["--layer", "middle"], "--layer: steering.layer: 'middle' is not a block number"),
        (["--strength", "2,strong"], "--strength"),
        (["--strength", "nan"], "finite"),
        (["--operator", "ad"], "did you mean 'add'"),
        (["--positions", "last"], "unknown positions 'last'"),
        (["--positions", "[500]"], "position 500 is out of range"),
        (["--limit", "0"], "--limit"),
        (["--batch_size", "many"], "batch_size"),
        (["--judge", "detection"], "unknown judge 'detection'"),
        (["--vector", "absent.safetensors"], "absent.safetensors: no such file"),
        (["--vector", "mine/cities.jsonl"], "name ends in one of .safetensors"),
        (["--num_fewshot", "3"], "there are 2 examples"),
        (["--gen_kwargs", "max_gen_toks=250"], "longer than the model's context of 256"),
        (["--system_instruction", "word " * 60], "document 0: a prompt of 3"),
        (["--set", "steering.strenght=2"], "did you mean 'strength'"),
        (["--set", "doc_to_target={{town}}"], "document 0: doc_to_target: unknown field 'town'"),
        (["--set", "doc_to_text=Where is {city}?"], "doc_to_text: write {{city}} for the field"),
        (["--set", "steering.vector.positive=On {City}."], "steering.vector: write {{City}} for the field"),
        (["--set", "doc_to_text={{city[:0]}}"], "document 0: doc_to_text: gives an empty prompt"),
        (["--set", "doc_to_target=null"], "identified needs doc_to_target"),
        (["--set", "cluster_by=country"], "unknown field 'country'"),
        (["--set", "headline.strength=4"], "strength 4 is not in the sweep"),
        (
            ["--set", "steering.vector.positive=[Tell me about spoons., Tell me about tables.]"],
            "are the same",
        ),
        (["--set", "steering.vector.negative={dataset_path: mine/cities.jsonl, text: city}"], "also scored"),
        (["--output_path", "mine/cities.jsonl/out"], "cannot write results"),
    ],
)
def test_a_bad_option(refusal, options, cause):
    assert cause in refusal("--tasks", "city_injection", *options)


def test_an_unknown_key_names_file_line_and_nearest_key(refusal):
    file = Path("mine/city_injection.yaml")
    file.write_text(file.read_text().replace("  positions:", "  position:"))
    message = refusal("--tasks", "city_injection")
    assert "city_injection.yaml:16: unknown key 'position'; did you mean 'positions'?" in message


def test_a_field_missing_from_one_late_document(refusal, write):
    write("mine/cities.jsonl", [{"city": "Paris"}, {"town": "Bath"}])
    assert "document 1: doc_to_target: unknown field 'city'" in refusal("--tasks", "city_injection")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        (np.ones(WIDTH + 1), f"has width {WIDTH + 1}, but the model's hidden size is {WIDTH}"),
        (np.ones(1), "has width 1"),
        (np.array(1.0), "has shape []"),
        (np.ones((2, WIDTH)), "has 2 rows, which is not one for each of the model's 4 blocks"),
        (np.ones((2, 2, WIDTH)), f"has shape [2, 2, {WIDTH}]"),
        (np.full(WIDTH, np.nan), "contains NaN"),
    ],
)
def test_a_bad_vector(refusal, vector, cause):
    save_file({"v": vector}, "v.safetensors")
    assert cause in refusal("--tasks", "city_injection", "--vector", "v.safetensors", "--strength", "0")


def test_a_missing_vector_is_not_skipped(refusal):
    save_file({"Paris": np.ones(WIDTH), "Tokyo": np.ones(WIDTH)}, "v.safetensors")
    options = "--tasks", "city_injection", "--vector", "v.safetensors"
    assert "holds 2 vectors" in refusal(*options)
    assert "unknown vector 'Cairo'" in refusal(*options, "--set", "steering.vector.key={{city}}")


def test_a_model_with_no_chat_template(refusal, tiny_folder):
    shutil.copytree(tiny_folder, "base", ignore=shutil.ignore_patterns("*.jinja"))
    assert "no chat template" in refusal("--tasks", "city_injection", "--model", "base")


def test_steering_options_on_a_task_with_no_vector(refusal):
    assert "'vector' is missing" in refusal("--tasks", "city_injection", "--set", "steering={layer: 1}")


def test_a_group_figure_that_no_task_gives(refusal, write):
    write("mine/g.yaml", "group: g\ntask: [city_injection]\naggregate_metric_list: [{metric: detect}]")
    assert "g.yaml:3: unknown metric 'detect'; did you mean 'detected'?" in refusal("--tasks", "g")
