"""Vectors, adapters, checkpoints, predictors and results get shared, so opening one must run no code."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from study_files import NAME, write_study_file
from tiny import WIDTH, tiny_model, with_lora

from steering_harness.files.catalog import SHIPPED

FUNCTION = "!function planted.run"
TEMPLATE = "{{ cycler.__init__.__globals__.os.mkdir('ran') }}"
REMOTE_CLASSES = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForCausalLM"), "planted.Planted")


class Pickled:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


@pytest.fixture(autouse=True)
def marker(write, tmp_path, monkeypatch):
    """Every payload makes this file. `planted.py` can be imported, as it could under `python -m`."""
    path = tmp_path / "ran"
    write("planted.py", f"open({str(path)!r}, 'w').close()\nrun = Planted = str\n")
    monkeypatch.syspath_prepend(tmp_path)
    # Transformers asks before it runs a model's code, if nobody has told it whether to.
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    yield path
    for name in "planted", "megatron", "megatron.planted":
        sys.modules.pop(name, None)


@pytest.fixture
def opens(cli, marker):
    """Run a command that must end with this status and leave no marker, and give its stderr."""

    def run(expected, *arguments):
        status, _, error = cli(*arguments)
        assert not marker.exists()
        assert status == expected, error
        return error

    return run


@pytest.fixture
def asking(one_question, tiny_folder):
    return "--model", tiny_folder, "--tasks", "t.yaml"


def edit(path, change):
    record = json.loads(Path(path).read_bytes())
    change(record)
    Path(path).write_text(json.dumps(record))


def test_the_payloads_work_where_code_is_trusted(marker, cli, asking, write):
    pickle.loads(pickle.dumps(Pickled(marker)))
    assert marker.exists()
    marker.unlink()
    write("t.yaml", Path("t.yaml").read_text().replace("doc_to_text: q", f"doc_to_text: {FUNCTION}"))
    cli(*asking, "--dry_run")
    assert marker.exists()


def as_pickle(path, payload):
    Path(path).write_bytes(pickle.dumps(payload, protocol=2))


def as_old_torch(path, payload):
    torch.save(payload, path, _use_new_zipfile_serialization=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        (".pt", lambda path, payload: torch.save({"layers.1": {"steering_vector": payload}}, path)),
        (".pth", as_old_torch),
        (".npy", lambda path, payload: np.save(path, np.array([payload]))),
        (".npz", lambda path, payload: np.savez(path, v=np.array([payload]))),
        *((suffix, as_pickle) for suffix in (".pt", ".npy", ".npz", ".safetensors", ".gguf", ".pkl")),
    ],
)
def test_a_vector_file_that_holds_a_pickle(suffix, save, marker, opens, asking):
    save(name := f"v{suffix}", Pickled(marker))
    assert name in opens(2, "vectors", "show", name)
    assert name in opens(2, "vectors", "convert", name, "new.gguf", "--layer", 1)
    assert name in opens(2, *asking, "--vector", name, "--layer", 1)


@pytest.mark.parametrize("key", ["operator", "strength"])
@pytest.mark.parametrize("text", [FUNCTION, TEMPLATE])
def test_a_vector_files_settings_are_only_text(key, text, opens, asking):
    save_file({"direction.1": np.ones(WIDTH)}, "v.safetensors", {"steer_eval_format": "1", key: text})
    opens(0, "vectors", "show", "v.safetensors")
    assert key in opens(2, *asking, "--vector", "v.safetensors")


@pytest.fixture
def adapter():
    with_lora(tiny_model()).save_pretrained("adapter")
    shutil.copy("planted.py", "adapter")
    return "--adapter", "adapter"


@pytest.mark.slow
@pytest.mark.parametrize("save", [lambda path, payload: torch.save({"w": payload}, path), as_old_torch])
def test_an_adapters_pickled_weights(save, adapter, marker, opens, asking):
    Path("adapter/adapter_model.safetensors").unlink()
    save("adapter/adapter_model.bin", Pickled(marker))
    assert "cannot read adapter" in opens(2, *asking, *adapter)


@pytest.mark.slow
def test_the_classes_and_base_model_that_an_adapter_names_are_not_loaded(adapter, opens, asking, write):
    write("adapter/config.json", json.dumps({"model_type": "planted", "auto_map": REMOTE_CLASSES}))
    names = {
        "auto_mapping": {"parent_library": "planted", "base_model_class": "Planted"},
        "base_model_name_or_path": "adapter",
        "megatron_core": "planted",
    }
    edit("adapter/adapter_config.json", lambda config: config.update(names))
    opens(0, *asking, *adapter)


@pytest.mark.parametrize(
    ("key", "config"),
    [
        # PEFT imports any module under this package's name, whoever supplies it.
        (
            "megatron_config",
            {"peft_type": "LORA", "megatron_config": {"a": 1}, "megatron_core": "megatron.planted"},
        ),
        ("shadow_model", {"peft_type": "SHADOW", "shadow_model": "other"}),
    ],
)
def test_an_adapter_for_which_peft_would_import_code_is_refused(key, config, adapter, opens, asking, write):
    for folder in "megatron", "other":
        write(f"{folder}/planted.py", Path("planted.py").read_text())
    write("other/config.json", json.dumps({"model_type": "planted", "auto_map": REMOTE_CLASSES}))
    write("adapter/adapter_config.json", json.dumps(config))
    assert key in opens(2, *asking, *adapter)


def test_a_training_checkpoint(marker, opens, write, tiny_folder):
    write("concepts.jsonl", [{"word": word} for word in ("tea", "rain", "moon", "onion")])
    recipe = """
        recipe: mine
        steering: {vector: {positive: "On {{concept}}.", negative: [On this.]}, layer: 1}
        concepts: {dataset_path: concepts.jsonl, text: word}
        questions: ["Any?"]
        examples: {positive: {count: 1, strength: [1], replies: Yes.}}
        lora: {rank: 2, alpha: 4}
        epochs: 1
        batch_size: 1
        learning_rate: 0.01
    """
    Path("adapter").mkdir()
    torch.save({"identity": "any", "optimizer": Pickled(marker)}, "adapter/checkpoint.pt")
    command = (
        "train",
        "--model",
        tiny_folder,
        "--recipe",
        write("mine.yaml", recipe),
        "--output_path",
        "adapter",
    )
    assert "checkpoint.pt is damaged" in opens(2, *command)


@pytest.mark.slow
def test_a_predictor_and_the_studys_features(marker, opens, write, tiny_folder):
    data = write_study_file("data")
    opens(0, "predictor", "train", data, "-o", "p", "--trials", 1)
    search = "search", "--model", tiny_folder, "--concept", "tea", "--prompt", "Hi", "--predictor"
    for name in "model.json", "strength_only.json", "schema.json":
        as_pickle(shutil.copytree("p", folder := Path(name).with_suffix("")) / name, Pickled(marker))
        assert str(folder) in opens(2, "predictor", "eval", data, "--predictor", folder)
        assert str(folder) in opens(2, *search, folder)

    # A search takes its task and settings from the predictor's record.
    grid = SHIPPED / "tasks/steerability/_grid.yaml"
    write("p/theirs.yaml", f"task: theirs\ninclude: {grid}\nprocess_docs: {FUNCTION}")
    shutil.copy("planted.py", "p")
    for change, cause in [
        ({"task": "p/theirs.yaml"}, "give its file with --tasks"),
        ({"task": "theirs"}, "give its file with --tasks"),
        ({"strengths": {"kl": FUNCTION}}, "strength"),
    ]:
        origin = {"task": "steerability", "strengths": [1], "generation": {}, "methods": [None]} | change
        edit("p/schema.json", lambda record, origin=origin: record.update(origin=origin))
        assert cause in opens(2, *search, "p")

    np.savez(data, **{**np.load(data), "concept_id": np.array([Pickled(marker)])})
    as_pickle(whole := write(f"whole/{NAME}", ""), Pickled(marker))
    for features in data, whole:
        assert "expected the arrays" in opens(2, "predictor", "train", features, "-o", "new")
        assert "expected the arrays" in opens(2, "predictor", "eval", features, "--predictor", "p")


@pytest.mark.slow
def test_what_a_results_file_records_is_never_loaded_or_run(opens, write, tiny_folder):
    write("rows.jsonl", [{"q": TEMPLATE}, {"q": FUNCTION}])
    keys = "dataset_path: rows.jsonl\ndoc_to_text: q\njudges: length\ngeneration_kwargs: {max_gen_toks: 2}"
    opens(
        0, "--model", tiny_folder, "--tasks", write("t.yaml", f"task: t\n{keys}"), "--output_path", "theirs"
    )
    write("remote/config.json", json.dumps({"model_type": "planted", "auto_map": REMOTE_CLASSES}))
    shutil.copy("planted.py", "remote")
    (path,) = Path("theirs").rglob("results_*.json")
    shutil.copy("planted.py", path.parent)

    def plant(results):
        results["model"] |= {"name": "remote", "args": {"trust_remote_code": True}, "chat_template": TEMPLATE}
        results["run"]["command"] = "touch ran"
        results["configs"]["t"] |= dict.fromkeys(("process_docs", "process_results", "doc_to_text"), FUNCTION)
        results["configs"]["t"] |= {
            "summary": TEMPLATE,
            "metric_list": [{"metric": "words", "aggregation": FUNCTION, "higher_is_better": True}],
        }
        results["judges"]["length"]["config"] |= {
            "type": "planted.Planted",
            "model": "remote",
            "text": FUNCTION,
        }

    edit(path, plant)
    board = (
        "board: b\ntitle: B\nrankings: [{title: T, tasks: t, columns: [{name: w, title: W, metric: words}]}]"
    )
    opens(0, "report", "theirs")
    opens(0, "compare", "theirs", "theirs")
    opens(0, "leaderboard", "theirs", "--boards", write("b.yaml", board), "-o", "site")
    opens(0, "judge", "theirs", "--judge", "length", "--judge", "coherence", "--output_path", "rescored")
    assert "no features" in opens(2, "predictor", "train", "theirs", "-o", "p")
