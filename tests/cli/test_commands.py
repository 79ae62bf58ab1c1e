"""`ls`, `validate`, `new`, and what the quick commands import."""

import subprocess
import sys

import pytest
from places import DATA

from steering_harness.files.catalog import SHIPPED

pytestmark = pytest.mark.slow

CITY = DATA / "city"


def test_ls_lists_shipped_and_included_names(cli, write):
    write("mine/broken.yaml", "task: [")
    status, out, err = cli("ls", "--include_path", CITY, "--include_path", "mine")
    assert status == 0
    assert {"awareness_ood", "city_injection", "detection_keywords", "concept_mean_diff"} <= set(out.split())
    assert "broken.yaml:1" in err
    assert "awareness_ood" not in cli("ls", "judges")[1]


def test_everything_shipped_is_valid(cli):
    status, out, _ = cli("validate", SHIPPED / "tasks", SHIPPED / "judges")
    assert status == 0
    assert "awareness_noise: 121 documents" in out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("taks: t", "t.yaml:1: unknown key 'taks'; did you mean 'task'?"),
        ("task: t\ndataset_path: gone.csv\ndoc_to_text: q\ndoc_to_target: a", "gone.csv: no such file"),
        ("task: t\ndataset_path: a/b\ndoc_to_text: '{{q'\ndoc_to_target: a", "is not valid"),
        ("task: t\ndataset_path: a/b\ndoc_to_text: q\njudges: [none]", "t.yaml:4: unknown judge 'none'"),
        (
            "task: t\ndataset_path: a/b\nfilter_list: [{name: f, filter: [{function: regx}]}]",
            "did you mean 'regex'",
        ),
        ("judge: j\ntype: detection\npatterns: {claim: '(', denial: a}", "t.yaml:3"),
        ("vector: v\npositive: [a]", "'negative' is missing"),
    ],
)
def test_validate_names_the_fault(cli, write, text, cause):
    status, _, err = cli("validate", write("t.yaml", text))
    assert status == 2
    assert cause in err


def test_a_file_of_the_wrong_kind_or_a_name_for_a_file_gets_the_remedy(cli, write):
    write("rows.xlsx", "")
    write("t.yaml", "task: t\ndataset_path: rows.xlsx\ndoc_to_text: q\ndoc_to_target: a")
    assert "rows.xlsx: save the data as one of .json" in cli("validate", "t.yaml")[2]
    assert "rows.xlsx is not a YAML file" in cli("validate", "rows.xlsx")[2]
    assert "did you mean the file t.yaml?" in cli("validate", "t")[2]


def test_a_new_task_runs_as_it_is_and_is_never_overwritten(cli, tiny_folder):
    assert cli("new", "my_task", "--output_path", "mine")[0] == 0
    assert "my_task: 4 documents" in cli("validate", "mine/my_task.yaml")[1]
    status, out, _ = cli("--model", tiny_folder, "--tasks", "mine/my_task.yaml")
    assert (status, "my_task" in out) == (0, True)
    assert "already exists" in cli("new", "my_task", "--output_path", "mine")[2]


@pytest.mark.parametrize("arguments", [["--help"], ["ls"], ["validate", "awareness_ood"]])
def test_quick_commands_import_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "steering_harness", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "transformers", "datasets", "lm_eval", "scipy", "pandas"}
    assert arguments != ["--help"] or not imported & {"pydantic", "numpy", "yaml", "importlib.metadata"}


def test_a_cached_rerun_on_the_cpu_does_without_torch(cli, one_question, tiny_folder):
    run = "--model", tiny_folder, "--tasks", "t.yaml", "--device", "cpu"
    _, table, _ = cli(*run)
    command = [sys.executable, "-X", "importtime", "-m", "steering_harness", *run]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.stdout, "transformers" in imported, "torch" in imported) == (table, True, False)
