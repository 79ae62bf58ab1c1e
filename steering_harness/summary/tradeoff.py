"""A group's effect against its costs: the Pareto fronts, and the strongest settings within its budget."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from steering_harness.results.samples import AXES, Row
from steering_harness.summary.estimates import FIGURE_KEYS

Point = dict[str, Any]


def tradeoff(group: str, spec: Row, conditions: Sequence[Row], achieved: Sequence[Row]) -> dict[str, Any]:
    """From the figures of the group's tasks. A point is one arm under one condition."""
    reported = {row["metric"] for row in conditions}
    effect = next((metric for metric in spec["effect"] if metric in reported), spec["effect"][0])
    # Times this sign, less of a cost is better.
    signs = dict.fromkeys(spec["at_most"], 1) | dict.fromkeys(spec["at_least"], -1)
    effect_tasks = {row["task"] for row in conditions if row["metric"] == effect}
    rows = [row for row in conditions if row["metric"] in (effect, *signs)]
    rows += [row for row in achieved if row["task"] in effect_tasks]

    by_setting: dict[tuple[Any, ...], Point] = {}
    for row in rows:
        setting = {key: row[key] for key in ("arm", *AXES) if key in row}
        point = by_setting.setdefault(tuple(setting.values()), setting | {"figures": {}})
        point["figures"][row["metric"]] = {key: row[key] for key in FIGURE_KEYS}
    points = list(by_setting.values())
    steered = [point for point in points if point["arm"] == "steered"]
    for point in points:
        point["within_budget"] = _is_within(point, spec) if point in steered else None
        point["front"] = [
            cost
            for cost, sign in signs.items()
            if point in steered and _is_on_front(point, steered, effect, cost, sign)
        ]
    return {
        "group": group,
        "effect": effect,
        "at_most": spec["at_most"],
        "at_least": spec["at_least"],
        "points": points,
        "strongest": _strongest(steered),
    }


def _value(point: Point, metric: str) -> float | None:
    """A figure that leaves trials out may be leaving out just those that steering broke."""
    figure = point["figures"].get(metric)
    return None if figure is None or figure["n_unscored"] else figure["value"]


def _is_within(point: Point, spec: Row) -> bool | None:
    limits = [
        (_value(point, metric), limit, sign)
        for key, sign in (("at_most", 1), ("at_least", -1))
        for metric, limit in spec[key].items()
        if limit is not None
    ]
    # Three in a hundred is within 0.03, however it was summed.
    checks = [value is not None and sign * (value - limit) <= 1e-9 for value, limit, sign in limits]
    return all(checks) if checks else None


def _is_on_front(point: Point, rivals: Sequence[Point], effect: str, cost: str, sign: int) -> bool:
    def standing(each: Point) -> tuple[float, float] | None:
        gain, loss = _value(each, effect), _value(each, cost)
        return None if gain is None or loss is None else (gain, -sign * loss)

    own = standing(point)
    return own is not None and not any(
        other != own and other[0] >= own[0] and other[1] >= own[1]
        for other in filter(None, map(standing, rivals))
    )


def _strongest(steered: Sequence[Point]) -> list[Point]:
    """For each way of steering and each sign, the last strength before the first that breaks the budget.

    The effect has no part in the choice, so its figure at that strength is not the pick of several.
    """
    series = defaultdict(list)
    for point in sorted(steered, key=lambda each: abs(_push(each))):
        if push := _push(point):
            series[push > 0, *(point.get(axis) for axis in AXES if axis != "strength")].append(point)
    affordable = (list(takewhile(lambda point: point["within_budget"], each)) for each in series.values())
    return [points[-1] for points in affordable if points]


def _push(point: Point) -> float:
    """A positive goal that is below the clean concept score takes a negative coefficient."""
    return float(_value(point, "coefficient") or point["strength"])
