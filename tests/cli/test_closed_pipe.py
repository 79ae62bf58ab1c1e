"""A reader that leaves early, as `head` does, changes neither the work nor the exit status."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from places import RELEASED
from scripted import scoring_task

pytestmark = pytest.mark.slow


def into_a_closed_pipe(*arguments, both=False, unbuffered=""):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        run = subprocess.run(
            [sys.executable, "-m", "steering_harness", *arguments],
            stdout=pipe,
            stderr=pipe if both else subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            text=True,
        )
    return run.returncode, run.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_quiet(write, unbuffered):
    for arguments in ["--help"], ["validate", scoring_task()], ["ls", "judges"]:
        assert into_a_closed_pipe(*arguments, unbuffered=unbuffered) == (0, "")


def test_the_work_goes_on_and_a_failure_keeps_its_status(write):
    runner = "judge", RELEASED / "results", "--judge", "upper_case", "-o", "new"
    assert into_a_closed_pipe(*runner, both=True) == (0, None)
    assert len(list(Path("new").rglob("report_*"))) == 1
    assert into_a_closed_pipe("validate", "missing.yaml", both=True) == (2, None)
