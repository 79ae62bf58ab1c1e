"""The Python files beside a definition: what they can import, and when they are read again."""

from pathlib import Path

import pytest

from steering_harness import InputError, evaluate
from steering_harness.files.catalog import Catalog
from steering_harness.plugins.function import Function

IMPORTS = [
    "from helper import GAIN\ndef f(): return GAIN",
    "import helper\ndef f(): return helper.GAIN",
    "def f():\n    from helper import GAIN\n    return GAIN",
    "import parts.inner\ndef f(): return parts.inner.GAIN",
    "from parts import inner\ndef f(): return inner.GAIN",
    "from .helper import GAIN\ndef f(): return GAIN",
]


@pytest.mark.slow
@pytest.mark.parametrize("code", IMPORTS)
def test_each_folder_has_its_own_helpers_and_the_next_command_sees_an_edit(write, code):
    for gains in (1, 2), (3, 4):
        for folder, gain in zip("ab", gains, strict=True):
            write(f"{folder}/mine.py", code)
            write(f"{folder}/helper.py", f"GAIN = {gain}")
            write(f"{folder}/parts/inner.py", "from helper import GAIN")
        Catalog()
        assert tuple(Function("mine.f", Path(folder))() for folder in "ab") == gains


def test_a_file_may_import_the_library_whose_name_it_has(write):
    write("yaml.py", "import json, yaml\ndef f(): return json.dumps(yaml.safe_load('[1]'))")
    write("json.py", "raise ValueError")
    assert Function("yaml.f", Path())() == "[1]"


def test_a_file_runs_once_for_all_its_functions(write):
    write("mine.py", "first = second = object()")
    assert Function("mine.first", Path()).target is Function("mine.second", Path()).target


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("\nx = 1 / 0", r"cannot load.*mine.py:2"),
        ("def f(): raise SystemExit(0)", "mine.f raised SystemExit"),
    ],
)
def test_a_fault_is_named_with_its_line(write, code, fault):
    write("mine.py", code)
    with pytest.raises(InputError, match=fault):
        Function("mine.f", Path())()


@pytest.mark.slow
def test_a_method_cannot_leave_values_in_its_operator(write):
    class Steerer:
        gain = 1.0

        def fit(self, positive, negative):
            self.gain = 3.0
            return positive.mean(0) - negative.mean(0)

        def apply(self, states, vectors, strengths):
            return states + self.gain * strengths * vectors

    steerer, task = (
        Steerer(),
        {"task": "t", "dataset_path": [{"q": "Hi"}], "doc_to_text": "q", "judges": "length"},
    )
    vector = {"method": steerer.fit, "positive": "Joy", "negative": "Grief"}
    with pytest.raises(InputError, match="fitting the vector changed what operator apply reads"):
        evaluate("scripted", task, vector=vector, layer=1, operator=steerer.apply)
