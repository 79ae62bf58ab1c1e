"""Shipped and installed plug-ins come in by one door."""

import pickle
import re
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from places import ROOT

from steering_harness import InputError
from steering_harness.analyses.loading import ANALYSES
from steering_harness.plugins.function import Function, GivenObject
from steering_harness.plugins.registry import Registry
from steering_harness.steering.operators import OPERATORS


def unchanged(value):
    return value


@pytest.fixture
def registry(tmp_path, monkeypatch):
    name = f"shapes_{tmp_path.name}"
    (tmp_path / name).mkdir()
    for module, code in {"__init__": "", "_shared": "", "square": "PLUGIN = 4", "broken": "1 / 0"}.items():
        (tmp_path / name / f"{module}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    return Registry("shape", name, unchanged)


@pytest.fixture
def install(monkeypatch):
    def installed(**values):
        found = [EntryPoint(name, value, "steering_harness") for name, value in values.items()]
        monkeypatch.setattr("steering_harness.plugins.registry.installed", lambda: found)

    return installed


def test_a_new_module_is_a_plugin_and_only_the_one_in_use_is_imported(registry):
    assert registry.shipped == ["broken", "square"]
    assert registry.resolve("square").value == 4


def test_an_entry_point_is_found_by_name_and_suggested(registry, install):
    install(circle="math:pi")
    assert registry.resolve("circle").value == pytest.approx(3.14159)
    with pytest.raises(InputError, match="unknown shape 'cirle'; did you mean 'circle'"):
        registry.checked("cirle")


def test_an_entry_point_never_silently_replaces_a_shipped_name(registry, install):
    install(square="math:pi")
    with pytest.raises(InputError, match="'square' is defined twice"):
        registry.resolve("square")


def test_an_entry_point_that_cannot_load_is_named(registry, install):
    install(circle="no_such_package:f")
    with pytest.raises(
        InputError, match="shape circle: loading no_such_package:f raised ModuleNotFoundError"
    ):
        registry.resolve("circle")


def test_files_and_lambdas_can_go_to_another_process(registry, write):
    write("mine.py", "def double(x): return 2 * x")
    for reference in Function("mine.double", Path()), GivenObject(lambda x: 2 * x):
        plugin = registry.resolve(reference)
        received = pickle.loads(pickle.dumps(plugin))
        assert (received.value(3), received.fingerprint) == (6, plugin.fingerprint)


@pytest.mark.parametrize("kind", [OPERATORS, ANALYSES], ids=lambda each: each.kind)
def test_no_other_code_compares_anything_with_a_shipped_name(kind):
    compared = re.compile(
        rf"""(==|!=|startswith\() ?"({"|".join(kind.shipped)})"|"({"|".join(kind.shipped)})" (not )?in\b"""
    )
    # What format version 1 held is fixed, whatever is shipped later.
    files = (path for path in (ROOT / "steering_harness").rglob("*.py") if path.name != "upgrade.py")
    lines = (line for path in files for line in path.read_text(encoding="utf-8").splitlines())
    # A vector file's `action` and a capture's `pooling` have words in common with them.
    assert [line for line in lines if compared.search(line) and not re.search("action|pooling", line)] == []
