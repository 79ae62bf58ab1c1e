"""A fingerprint changes with anything that the code computes with, and with nothing else."""

import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import pytest

from steering_harness.plugins.fingerprint import fingerprint
from steering_harness.plugins.function import Function
from steering_harness.plugins.user_modules import forget_user_modules

PROGRAMS = {
    "constant": "def f(x): return x * #",
    "default": "def f(x, by=#): return x * by",
    "global": "BY = #\ndef f(x): return x * BY",
    "helper": "def g(x): return x * #\ndef f(x): return [g(each) for each in x]",
    "closure": "def make(by): return lambda x: x * by\nf = make(#)",
    "partial": "import functools\ndef g(x, by): return x * by\nf = functools.partial(g, by=#)",
    "cached helper": "import functools\n@functools.cache\ndef g(): return #\ndef f(x): return x * g()",
    "set": "WORDS = {'a', 'b', 'c', '#'}\ndef f(x): return x in WORDS",
    "pattern": "import re\nP = re.compile('a#')\ndef f(x): return P.search(x)",
    "attribute": "class F:\n def __init__(self, by): self.by = by\n def __call__(self): ...\nf = F(#)",
    "base class": "class A:\n def by(self): return #\nclass f(A): ...",
    "dataclass": "import dataclasses\n@dataclasses.dataclass\nclass f:\n by: int = #",
    "schema": "import pydantic\nclass f(pydantic.BaseModel):\n by: int = #",
    "array": "import numpy\nV = numpy.ones(5000)\nV[2500] = #\ndef f(x): return x * V",
    "module": "import sibling\ndef f(x): return sibling.times(x)",
    "module as a value": "import sibling\ndef g(m): return m.times\ndef f(x, m=sibling): return g(m)(x)",
    "variable": "import os\ndef f(x): return x * float(os.environ['STEER_EVAL_TEST_GAIN'])",
    "late import": "def f(x):\n from sibling import times\n return times(x)",
}
WITH_TORCH = {
    "tensor": "import torch\nV = torch.ones(5000).bfloat16()\nV[2500] = #\ndef f(x): return x * V",
    "decorated": "import torch\n@torch.no_grad()\ndef f(x): return x * #",
    "weights": "import torch\nclass F(torch.nn.Linear): ...\nf = F(1, 1, bias=False)\nf.weight.data.fill_(#)",
}


def written(program, number):
    Path("mine.py").write_text(program.replace("#", str(number)))
    Path("sibling.py").write_text(f"def times(x): return x * {number}")
    os.environ["STEER_EVAL_TEST_GAIN"] = str(number)
    forget_user_modules()
    return Function("mine.f", Path())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEER_EVAL_TEST_GAIN", "")


@pytest.mark.parametrize("kind", PROGRAMS | WITH_TORCH)
def test_an_edit_changes_it_and_a_rerun_does_not(kind):
    first, again, edited = (written((PROGRAMS | WITH_TORCH)[kind], n).fingerprint for n in (2, 2, 3))
    assert first == again != edited


def test_it_is_the_same_in_another_process():
    own = written("\n".join(PROGRAMS[kind] for kind in ("helper", "set")), 2).fingerprint
    code = "from steering_harness.plugins.function import *; print(Function('mine.f', Path()).fingerprint)"
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    for seed in "12":
        variables = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": path}
        assert subprocess.check_output([sys.executable, "-c", code], env=variables, text=True).strip() == own


def test_what_cannot_be_read_matches_no_earlier_run():
    holding_a_lock = partial(print, threading.Lock())
    assert fingerprint(holding_a_lock) != fingerprint(holding_a_lock)
