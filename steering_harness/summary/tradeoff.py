"""A group's effect against its costs: the Pareto fronts, and the strongest settings within its budget."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from steering_harness.results.axes import Axes
from steering_harness.results.estimates import (
    CountedInterval,
    MetricEstimate,
)
from steering_harness.results.findings import (
    Tradeoff,
    TradeoffPoint,
)
from steering_harness.results.rules import TradeoffRules

_Figures = dict[str, CountedInterval]


def tradeoff(
    group: str, rules: TradeoffRules, conditions: Sequence[MetricEstimate], achieved: Sequence[MetricEstimate]
) -> Tradeoff:
    """From the figures of the group's tasks. A point is one arm under one condition."""
    reported = {row.metric for row in conditions}
    effect = next((metric for metric in rules.effect if metric in reported), rules.effect[0])
    # Times this sign, less of a cost is better.
    signs = dict.fromkeys(rules.at_most, 1) | dict.fromkeys(rules.at_least, -1)
    effect_tasks = {row.task for row in conditions if row.metric == effect}
    rows = [row for row in conditions if row.metric in (effect, *signs)]
    rows += [row for row in achieved if row.task in effect_tasks]

    figures: dict[tuple[str, Axes], dict[str, CountedInterval]] = defaultdict(dict)
    for row in rows:
        figures[row.arm, row.axes][row.metric] = CountedInterval(
            value=row.value, ci_low=row.ci_low, ci_high=row.ci_high, n=row.n, n_unscored=row.n_unscored
        )
    rivals = [own for (arm, _), own in figures.items() if arm == "steered"]
    points = [
        TradeoffPoint(
            arm=arm,
            axes=axes,
            figures=own,
            within_budget=_is_within(own, rules) if arm == "steered" else None,
            front=[
                cost
                for cost, sign in signs.items()
                if arm == "steered" and _is_on_front(own, rivals, effect, cost, sign)
            ],
        )
        for (arm, axes), own in figures.items()
    ]
    return Tradeoff(
        group=group,
        effect=effect,
        at_most=rules.at_most,
        at_least=rules.at_least,
        points=points,
        strongest=_strongest([point for point in points if point.arm == "steered"]),
    )


def _value(figures: _Figures, metric: str) -> float | None:
    """A figure that leaves trials out may be leaving out just those that steering broke."""
    figure = figures.get(metric)
    return None if figure is None or figure.n_unscored else figure.value


def _is_within(figures: _Figures, rules: TradeoffRules) -> bool | None:
    limits = [
        (_value(figures, metric), limit, sign)
        for costs, sign in ((rules.at_most, 1), (rules.at_least, -1))
        for metric, limit in costs.items()
        if limit is not None
    ]
    # Three in a hundred is within 0.03, however it was summed.
    checks = [value is not None and sign * (value - limit) <= 1e-9 for value, limit, sign in limits]
    return all(checks) if checks else None


def _is_on_front(figures: _Figures, rivals: Sequence[_Figures], effect: str, cost: str, sign: int) -> bool:
    def standing(each: _Figures) -> tuple[float, float] | None:
        gain, loss = _value(each, effect), _value(each, cost)
        return None if gain is None or loss is None else (gain, -sign * loss)

    own = standing(figures)
    return own is not None and not any(
        other != own and other[0] >= own[0] and other[1] >= own[1]
        for other in filter(None, map(standing, rivals))
    )


def _strongest(steered: Sequence[TradeoffPoint]) -> list[TradeoffPoint]:
    """For each way of steering and each sign, the last strength before the first that breaks the budget.

    The effect has no part in the choice, so its figure at that strength is not the pick of several.
    """
    series = defaultdict(list)
    for point in sorted(steered, key=lambda each: abs(_push(each))):
        if push := _push(point):
            series[push > 0, point.axes.without("strength")].append(point)
    affordable = (list(takewhile(lambda point: point.within_budget, each)) for each in series.values())
    return [points[-1] for points in affordable if points]


def _push(point: TradeoffPoint) -> float:
    """A positive goal that is below the clean concept score takes a negative coefficient."""
    return _value(point.figures, "coefficient") or point.axes.strength
