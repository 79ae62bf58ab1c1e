"""The tests' simulations at length: how often paired intervals cover, and a direction is called a lever."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from test_paired_statistics import DIRECTION_EFFECTS, coverage, lever_rate

from steering_harness.stats import paired

RUNS = 4000


def main():
    print("| Clusters | Coverage, scores | Coverage, rates |\n|---|---|---|")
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
