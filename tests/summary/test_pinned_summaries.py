"""The baseline's summaries follow from its samples exactly, where the gate tolerates 0.02."""

import json
import math

import pytest
from places import ROOT

from steering_harness.analyses.task_analyses import TaskAnalyses
from steering_harness.results.reading import read_run, read_samples
from steering_harness.results.store import json_line
from steering_harness.summary.resummarising import resummarise

(BASELINE,) = (ROOT / "tests" / "baseline").glob("results_*.json")
PARTS = (
    "results",
    "conditions",
    "differences",
    "verdicts",
    "achieved",
    "tradeoffs",
    "agreement",
    "trial_counts",
)


class SameButForRounding(float):
    """Processors differ in the last bit of a logarithm."""

    def __eq__(self, other):
        return isinstance(other, int | float) and math.isclose(self, other, rel_tol=1e-14)


@pytest.fixture(scope="module")
def summary():
    run = read_run(BASELINE)
    analyses = {task: TaskAnalyses.recorded(run.task(task)) for task in run.metrics}
    return json.loads(json_line(resummarise(run, read_samples(BASELINE, run), analyses).as_saved()))


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_the_samples_give_the_saved_summary(summary, part):
    assert json.loads(BASELINE.read_text(), parse_float=SameButForRounding)[part] == summary[part]
