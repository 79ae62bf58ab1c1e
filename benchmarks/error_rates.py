"""The tests' simulations at length: how often paired intervals cover, and a direction is called a lever."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "stats"))

from test_paired_statistics import (
    DIRECTION_EFFECTS,
    SMALL_SAMPLES,
    coverage,
    exact_coverage,
    lever_rate,
    ratio_coverage,
    small_sample_coverage,
)

from steering_harness.stats import paired

RUNS = 4000


FEW = 1, 2, 3, 4, 6, 10, 20, 40


def few_clusters():
    def row(name, coverages):
        print(f"| {name} | {' | '.join(f'{each:.1%}' for each in coverages)} |", flush=True)

    print(f"| Clusters | {' | '.join(map(str, FEW))} |\n|---|{'---|' * len(FEW)}")
    row("independent rates, exact and at worst", map(exact_coverage, FEW))
    for kind in SMALL_SAMPLES:
        row(kind, (small_sample_coverage(kind, count, RUNS // 4, seed=1) for count in FEW))
    for kind in "rates", "means", "perplexities":
        row(f"ratio of {kind}", (ratio_coverage(kind, count, RUNS // 10, seed=1) for count in FEW))


def main():
    few_clusters()
    print("\n| Clusters | Coverage, scores | Coverage, rates |\n|---|---|---|")
    for clusters in 15, 30, 60:
        scores, rates = (coverage(clusters, each, RUNS, seed=1) for each in (False, True))
        print(f"| {clusters} | {scores:.1%} | {rates:.1%} |")
    # Levers are found by p-values, which need no resampling.
    paired.RESAMPLES = 10
    print("\n| Directions | Lever, all on all documents | Lever, spread |\n|---|---|---|")
    for effects, own in (*((name, 0) for name in DIRECTION_EFFECTS), ("normal", 4)):
        crossed, spread = (
            lever_rate(effects, each, RUNS // 2, own_effect=own, seed=1) for each in (False, True)
        )
        print(f"| {effects}{', with a real effect' * bool(own)} | {crossed:.1%} | {spread:.1%} |")


if __name__ == "__main__":
    main()
