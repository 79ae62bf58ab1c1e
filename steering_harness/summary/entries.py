"""Which figures stand in lm-eval's `results` mapping, and under which names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from steering_harness.results.samples import axis_text
from steering_harness.summary.estimates import MetricEstimate


def entry_names(
    name: str, figures: Sequence[MetricEstimate], headline: Mapping[str, Any]
) -> list[str | None]:
    """For each figure, `task`, `task[noise]` or `task[strength=2]`, or None if the headline leaves it out."""
    series = defaultdict(list)
    for index, figure in enumerate(figures):
        series[figure.arm, figure.metric_spec.name].append(index)
    arms = [figure.arm for figure in figures if figure.metric_spec.arm is None]
    main_arm = "steered" if "steered" in arms else next(iter(arms), None)

    names: list[str | None] = [None] * len(figures)
    for (arm, _), kept in series.items():
        marked = set()
        for axis, value in headline.items():
            if matching := [index for index in kept if figures[index].axes[axis] == value]:
                kept = matching
            elif figures[kept[0]].axes["layer"] is not None:
                # An option has moved the sweep off the headline, so no figure may pass for it.
                marked.add(axis)
        first = figures[kept[0]]
        varying = [a for a in first.axes if a in marked or len({figures[i].axes[a] for i in kept}) > 1]
        arm_label = [] if arm == main_arm or first.metric_spec.arm is not None else [arm]
        for index in kept:
            labels = arm_label + [f"{axis}={axis_text(figures[index].axes[axis])}" for axis in varying]
            names[index] = f"{name}[{','.join(labels)}]" if labels else name
    return names


def lm_eval_results(
    conditions: Sequence[Mapping[str, Any]], aliases: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    results: dict[str, dict[str, Any]] = {}
    for row in conditions:
        if row["entry"] is not None:
            alias = row["entry"].replace(row["task"], aliases[row["task"]], 1)
            metric, _, filter_name = row["metric"].partition(",")
            results.setdefault(row["entry"], {"alias": alias}).update(
                {
                    f"{metric},{filter_name or 'none'}": row["value"],
                    f"{metric}_stderr,{filter_name or 'none'}": row["stderr"],
                }
            )
    return results
