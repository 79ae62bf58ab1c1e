"""Paired tests against SciPy and statsmodels, and their error rates in simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar as their_mcnemar
from statsmodels.stats.multitest import multipletests

from steering_harness.stats import paired
from steering_harness.stats.directions import against_random
from steering_harness.stats.paired import holm, mcnemar, paired_difference
from steering_harness.stats.verdicts import Dose, Series, decide

quick = settings(max_examples=50, derandomize=True, deadline=None)


def test_fifteen_against_no_discordant_pairs():
    found = paired_difference([1] * 15 + [0] * 35, range(50), of_outcomes=True)
    assert (found.test, found.up, found.down, round(found.p, 6)) == ("mcnemar", 15, 0, 0.000061)


@quick
@given(st.integers(0, 200), st.integers(1, 200))
def test_mcnemar(up, down):
    assert mcnemar(up, down) == pytest.approx(their_mcnemar([[0, up], [down, 0]], exact=True).pvalue)


@settings(quick, max_examples=8)  # statsmodels collects garbage at every call
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm(p_values):
    assert holm([None, *p_values])[1:] == pytest.approx(multipletests(p_values, method="holm")[1].tolist())


def test_other_scores_get_the_paired_t_test_and_a_bootstrap_interval():
    changes = np.random.default_rng(0).exponential(size=300) - 0.9
    found = paired_difference(changes, range(300), of_outcomes=False)
    assert found.p == pytest.approx(stats.ttest_1samp(changes, 0).pvalue)
    theirs = stats.bootstrap([changes], np.mean, method="percentile", rng=1).confidence_interval
    assert (found.estimate.low, found.estimate.high) == pytest.approx(theirs, abs=0.008)


def test_copies_in_a_cluster_add_no_evidence():
    changes = [1, 1, 0, 1, -1, 1]
    once = paired_difference(changes, range(6), of_outcomes=False)
    copied = paired_difference(np.repeat(changes, 20), np.repeat(range(6), 20), of_outcomes=False)
    assert (copied.p, copied.estimate.low) == pytest.approx((once.p, once.estimate.low))
    assert paired_difference([2.0] * 3, range(3), of_outcomes=False).p == 0.25


def test_one_more_direction_is_tested_by_the_prediction_interval():
    means = np.random.default_rng(0).normal(size=19)
    real = paired_difference([3.0] * 30, range(30), of_outcomes=False).estimate
    found = against_random(real, 30, [[mean] * 30 for mean in means])
    assert found.excess.p == pytest.approx(stats.ttest_ind([3.0], means).pvalue)


def coverage(clusters, is_binary, runs, seed=0):
    """Clusters of one to six pairs, each with a tendency of its own."""
    random, hits = np.random.default_rng(seed), 0
    for _ in range(runs):
        cluster = np.repeat(np.arange(clusters), random.integers(1, 7, clusters))
        level, shift = random.normal(size=(2, clusters))[:, cluster]
        before, after = level + random.normal(size=(2, len(cluster))) + [0 * shift, 0.5 + shift]
        changes, truth = after - before, 0.5
        if is_binary:
            changes, truth = 1.0 * (after > 0) - (before > 0), stats.norm.cdf(0.5 / 3**0.5) - 0.5
        estimate = paired_difference(changes, cluster.tolist(), is_binary).estimate
        hits += estimate.low <= truth <= estimate.high
    return hits / runs


@pytest.mark.parametrize(("clusters", "is_binary"), [(15, False), (60, False), (30, True), (60, True)])
def test_intervals_cover_with_clustered_data(monkeypatch, clusters, is_binary):
    monkeypatch.setattr(paired, "RESAMPLES", 1000)
    assert 0.93 <= coverage(clusters, is_binary, 1500) <= 0.97


DIRECTION_EFFECTS = {
    "normal": lambda random: 0.6 * random.normal(size=20),
    "normal and small": lambda random: 0.3 * random.normal(size=20),
    "skewed": lambda random: 0.6 * random.exponential(size=20),
    "rare and large": lambda random: 3.0 * (random.random(20) < 0.05),
}


def lever_rate(effects, is_spread, runs, documents=57, own_effect=0.0, seed=0):
    """Direction 0 is the real one. Each direction moves every document's odds, in a signed sweep."""
    random, levers = np.random.default_rng(seed), 0
    for _ in range(runs):
        pushes, level = DIRECTION_EFFECTS[effects](random), random.normal(size=documents)
        pushes[0] += own_effect
        noise, family = 0.3 * random.normal(size=(20, documents)), []
        for sign in -1, 1:
            doses = []
            for strength in 0.5 * sign, sign:
                changes = 1.0 * (level + strength * (pushes[:, None] + noise) > 0) - (level > 0)
                others = [changes[k + 1, k::19] if is_spread else changes[k + 1] for k in range(19)]
                effect = paired_difference(changes[0], range(documents), of_outcomes=True)
                doses.append(
                    Dose(strength, False, effect, against_random(effect.estimate, documents, others), effect)
                )
            family.append(Series(doses, 0.1, 0.5, False))
        levers += any(finding.verdict == "lever" for finding in decide(family))
    return levers / runs


@pytest.mark.parametrize("is_spread", [False, True])
@pytest.mark.parametrize("effects", DIRECTION_EFFECTS)
def test_a_null_direction_is_seldom_a_lever(monkeypatch, effects, is_spread):
    monkeypatch.setattr(paired, "RESAMPLES", 10)
    assert lever_rate(effects, is_spread, 300) <= 0.05
