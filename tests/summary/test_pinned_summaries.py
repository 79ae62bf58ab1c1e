"""The baseline's summaries follow from its samples exactly, where the gate tolerates 0.02."""

import json
import math

import pytest
from places import ROOT

from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.store import json_line, read_run
from steering_harness.summary.aggregations import perplexity, variation
from steering_harness.summary.saved_metrics import SavedMetrics, saved_metric_spec
from steering_harness.summary.summarising import summarise

AGGREGATIONS = {"smoke_perplexity": perplexity, "smoke_geometry": variation}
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
    results, samples = read_run(BASELINE)
    saved, judged = SavedMetrics.of(results, samples), results["judged_metrics"]
    metric_specs = {
        task: [
            *(saved_metric_spec(results, task, name) for name in judged[task]),
            *saved.means[task],
            *(
                MetricSpec(each.name, each.name, aggregation=AGGREGATIONS[task])
                for each in saved.others[task]
            ),
        ]
        for task in samples
    }
    return json.loads(json_line(summarise(results, metric_specs, samples, judged, {})))


@pytest.mark.parametrize("part", PARTS)
def test_the_samples_give_the_saved_summary(summary, part):
    assert json.loads(BASELINE.read_text(), parse_float=SameButForRounding)[part] == summary[part]
