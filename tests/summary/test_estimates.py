"""From samples to figures, entries and tables, on cases worked out by hand."""

import math

import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from steering_harness.reports.terminal import print_table
from steering_harness.results.samples import Sample
from steering_harness.summary.entries import with_entries
from steering_harness.summary.estimates import estimates_of
from steering_harness.summary.statistic import Statistic

HIT = Statistic("hit")


def samples(scores, prefix="", arm="steered", strength=1.0, trials=None, clusters=None):
    axes = {"layer": None if arm == "clean" else 5, "strength": strength}
    rest = {
        "doc": {},
        "repeat": 0,
        "prompt": "",
        "question": "",
        "targets": [],
        "aliases": [],
        "arm": arm,
        "axes": axes,
    }
    return [
        Sample(
            doc_id=i,
            trial=f"{prefix}{trials[i] if trials else i}",
            cluster=f"{prefix}{clusters[i] if clusters else i}",
            scores={"hit": score},
            **rest,
        )
        for i, score in enumerate(scores)
    ]


def row_of(by_task, statistic=HIT):
    (figure,) = estimates_of(by_task, statistic)
    return figure.as_saved()


def test_unscored_samples_are_counted_and_are_not_zeros():
    row = row_of({"t": samples([1, 0, None, 1, None, 1])})
    assert (row["value"], row["n"], row["n_unscored"]) == (0.75, 4, 2)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(proportion_confint(3, 4, method="wilson"))


def test_identical_trials_do_not_narrow_the_interval():
    row = row_of({"t": samples([0] * 50, trials="a" * 50)})
    assert (row["n"], row["ci_high"]) == (1, pytest.approx(proportion_confint(0, 1, method="wilson")[1]))


def test_the_value_is_the_mean_of_the_samples_even_where_trials_repeat():
    row = row_of({"t": samples([1, 1, 1, 0], trials="aaab")})
    assert (row["value"], row["n"]) == (0.75, 2)


def test_clusters_widen_the_interval():
    scores = [1] * 20 + [0] * 20
    apart, clustered = (
        row_of({"t": samples(scores, clusters=c)}) for c in (None, [i // 10 for i in range(40)])
    )
    assert clustered["ci_low"] < apart["ci_low"] - 0.1


def test_a_group_pools_documents_or_averages_tasks():
    by_task = {"small": samples([1, 1], "s"), "large": samples([1, 0, 0, 0, 0, 0, 0, 0], "l")}
    assert row_of(by_task)["value"] == pytest.approx(3 / 10)
    assert row_of(by_task, Statistic("hit", weight_by_size=False))["value"] == pytest.approx((1 + 1 / 8) / 2)


def test_a_metric_that_is_not_a_mean_is_bootstrapped():
    perplexity = Statistic("hit", aggregation=lambda values: math.exp(-sum(values) / len(values)))
    row = row_of({"t": samples([-1.0, -2.0, -3.0, -6.0])}, perplexity)
    assert row["value"] == pytest.approx(math.exp(3))
    log_limits = stats.ttest_1samp([1, 2, 3, 6], 0).confidence_interval()
    assert (math.log(row["ci_low"]), math.log(row["ci_high"])) == pytest.approx(log_limits, abs=0.15)
    assert row_of({"t": samples([-900.0, -950.0])}, perplexity)["value"] is None


@pytest.mark.parametrize(
    ("strengths", "headline", "names"),
    [
        ([2.0], {}, ["t", "t[clean]"]),
        ([2.0, 4.0], {}, ["t[strength=2]", "t[strength=4]", "t[clean]"]),
        ([2.0, 4.0], {"strength": 4}, [None, "t", "t[clean]"]),
        ([0.5], {"strength": 4}, ["t[strength=0.5]", "t[clean]"]),
    ],
)
def test_only_the_headline_condition_goes_by_the_bare_name(strengths, headline, names):
    rows = [s for strength in strengths for s in samples([1], strength=strength)]
    figures = list(estimates_of({"t": rows + samples([0], arm="clean", strength=0.0)}, HIT))
    assert [each.entry for each in with_entries("t", figures, headline, ())] == names


def test_table_cells_stay_text(capsys):
    print_table(["[red]name"], [["[bold]x[/bold] :smile:"]])
    out = capsys.readouterr().out
    assert "[red]name" in out
    assert "[bold]x[/bold] :smile:" in out
