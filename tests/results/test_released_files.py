"""What version 0.1.0 wrote still opens, whole.

That version wrote data/released from a tiny model. Its data address holds made-up secrets. Only the
scripts and styles of the site's page were taken out.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from places import RELEASED
from safetensors.numpy import load_file
from scripted import WIDTH, random_model, saved


@pytest.fixture(autouse=True)
def _copied(write):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def only(folder, pattern):
    (path,) = Path(folder).rglob(pattern)
    return path


def rows_in(folder, task):
    lines = only(folder, f"samples_{task}_*").read_text(encoding="utf-8").split("\n")
    return [json.loads(line) for line in lines if line]


def figures_in(folder):
    results = json.loads(only(folder, "results_*").read_text(encoding="utf-8"))
    return {(row["task"], row["arm"], row["metric"]): row["value"] for row in results["conditions"]}


def text_of(*folders):
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return "".join(path.read_text(encoding="utf-8", errors="replace") for path in paths)


def test_rescoring_keeps_every_field_figure_and_feature(cli):
    status, _, error = cli("judge", "results", "--judge", "upper_case", "-o", "new")
    assert status == 0, error
    versions = [
        json.loads(only(each, "results_*").read_bytes())["format_version"] for each in ("results", "new")
    ]
    assert versions == [1, 2]
    assert figures_in("results").items() < figures_in("new").items()
    for task in "replies", "choices":
        for old, new in zip(rows_in("results", task), rows_in("new", task), strict=True):
            assert all(old.pop(key).items() <= new[key].items() for key in ("scores", "reasons"))
            assert old.items() <= new.items()
    np.testing.assert_equal(*(load_file(only(each, "features_*")) for each in ("results", "new")))
    assert "MADEUP" in text_of("results")
    assert "MADEUP" not in text_of("new")

    status, printed, error = cli("compare", "results", "new")
    assert (status, "Passed (within tolerance: 12)" in printed) == (0, True), error
    assert cli("leaderboard", "results", "new", "--boards", "lengths.yaml", "-o", "both")[0] == 0
    assert len(json.loads(Path("both/lengths.json").read_bytes())["tables"]) == 1


def test_the_report_has_every_sample_and_no_secret_or_folder(cli):
    assert cli("report", "results", "-o", "paper")[0] == 0
    page = text_of("paper")
    assert '"total":12' in page
    for row in rows_in("results", "replies"):
        assert json.dumps(row["response"], ensure_ascii=False).replace("<", "\\u003c") in page
    assert ("MADEUP" in page, "/alice" in page) == (False, False)


def test_a_site_and_a_comparison_are_rebuilt_without_secrets_or_folders(cli):
    assert ("MADEUP" in text_of("site"), "/alice" in text_of("site")) == (True, True)
    assert cli("compare", "results", "results", "-o", "site")[0] == 0
    Path("site/comparison.json").unlink()
    assert cli("leaderboard", "results", "--boards", "lengths.yaml", "-o", "site")[0] == 0
    assert ("MADEUP" in text_of("site"), "/alice" in text_of("site")) == (False, False)
    ((row,),) = (table["rows"] for table in json.loads(Path("site/lengths.json").read_bytes())["tables"])
    assert row["model"] == "model"
    assert row["figures"]["words"]["value"] == figures_in("results")["replies", "steered", "words"]


def test_a_later_format_asks_for_an_upgrade(cli):
    path = only("results", "results_*")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"format_version": 3}))
    status, _, error = cli("report", "results")
    assert (status, "upgrade steer-eval" in error) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("until", "table_count"), [([], 1), (None, 2)])
def test_a_new_run_shares_a_table_with_a_released_one_if_they_decode_alike(cli, write, until, table_count):
    path = only("results", "results_*")
    old = json.loads(path.read_bytes())
    config = old["configs"]["replies"]
    config["generation_kwargs"]["until"] = until
    config["steering"]["vector"]["file"] = str(vector := Path("vector.npy").absolute())
    path.write_text(json.dumps(old))
    np.save(vector, np.ones(WIDTH))
    task = {
        "task": "replies",
        "dataset_path": write("sums.jsonl", [{"q": f"What is {n} + {7 - n}?", "a": "7"} for n in range(3)]),
        "test_split": "train",
        "prompt_format": "chat",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "generation_kwargs": {"max_gen_toks": 8, "until": until},
        "steering": {"vector": {"file": "vector.npy"}, "layer": 1, "strength": 2},
        "features": {"tokens": [0, 1]},
        "judges": ["length"],
    }
    assert cli("--model", saved(*random_model()), "--tasks", write("t.yaml", json.dumps(task)))[0] == 0
    assert cli("leaderboard", "results", "--boards", "lengths.yaml", "-o", "both")[0] == 0
    assert len(json.loads(Path("both/lengths.json").read_bytes())["tables"]) == table_count
