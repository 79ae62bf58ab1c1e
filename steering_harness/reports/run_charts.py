"""Which plots a run gets. They follow from the axes along which its figures vary."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from steering_harness.reports import charts
from steering_harness.reports.charts import MOST_SERIES, Chart, point
from steering_harness.results.samples import AXES, Row, axis_text, setting_text, varying_axes

_ALONG = "read_layer", "ablated_heads", "strength", "layer", "adapter_scale", "norm_scale"
"""The first of these that varies is a plot's horizontal axis."""
_AXIS_TITLES = {"read_layer": "layer read", "layer": "layer steered"}
_UNITS = {"concept_score": "concept score", "kl": "KL divergence (nats a token)", "raw": "strength"}
_MOST_LAYERS_AS_CURVES = 4
_INTERVALS = "Bands are 95% intervals."


def charts_of(subject: str, results: Row, rows_by_task: dict[str, list[Row]]) -> list[Chart]:
    """For one task or group."""
    rows = [row for row in rows_by_task.get(subject, []) if row["value"] is not None]
    found = [chart for each in results["tradeoffs"] if each["group"] == subject for chart in _tradeoffs(each)]
    for analysis in results["configs"][subject].get("analyses", []):
        if analysis["analysis"] == "correlation":
            found += _correlations(rows, analysis["metrics"][0], analysis["metrics"][1], analysis["across"])
    lone: list[Row] = []
    for metric, own in _by_metric(rows).items():
        if varying_axes(own):
            found += _along_axes(metric, own)
        elif _are_rates(own):
            lone += own
        elif len(own) > 1:
            found.append(_categories(metric, own))
    if len(lone) > 1:
        points = [point(row, label=row["metric"], series=row["arm"]) for row in lone]
        found.append(Chart("Rates in each arm", "Lines are 95% intervals.", charts.bars(points, "rate")))
    members = [
        row for task in results["group_subtasks"].get(subject, []) for row in rows_by_task.get(task, [])
    ]
    return found + list(_by_member(members))


def _grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(map(row.get, keys))].append(row)
    return groups


def _by_metric(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Metrics share a plot if they are alike, as `probe_raw` and `probe_unit` are, or each of one arm."""
    by_metric = {metric: own for (metric,), own in _grouped(rows, "metric").items()}
    families = defaultdict(list)
    is_one_arm_each = len(_grouped(rows, "arm")) > 1 and len(_grouped(rows, "metric", "arm")) == len(
        by_metric
    )
    for metric, own in by_metric.items():
        family, axes = metric, varying_axes(own)
        if axes == ["read_layer"] and len(_grouped(own, "arm")) == 1:
            family = metric.partition("_")[0]
        elif is_one_arm_each and axes in ([], ["strength"]) and _are_rates(own) and "_mean" not in metric:
            family = "rate"
        families[family].append(metric)
    return {
        _shared_start(names) or family: [row for name in names for row in by_metric[name]]
        for family, names in families.items()
    }


def _shared_start(names: Sequence[str]) -> str:
    words = zip(*(name.split("_") for name in names), strict=False)
    return "_".join(same[0] for same in takewhile(lambda same: len(set(same)) == 1, words))


def _are_rates(rows: Sequence[Row]) -> bool:
    return all(row.get("is_rate") for row in rows)


def _along_axes(metric: str, rows: Sequence[Row]) -> Iterator[Chart]:
    axes = varying_axes(rows)
    numeric = [a for a in _ALONG if a in axes and not any(isinstance(row.get(a), str) for row in rows)]
    if not numeric:
        yield _categories(metric, rows)
        return
    along, others = numeric[0], [axis for axis in axes if axis not in (numeric[0], "direction")]
    for axis in others if along == "strength" else ():
        apart = [each for each in others if each != axis]
        # Each random direction would need a map of its own.
        grids = _grouped(
            (r for r in rows if r["layer"] is not None and r["direction"] is None), "arm", *apart
        )
        fewest = 2 if axis == "layer" else MOST_SERIES + 1
        maps = [
            own
            for own in grids.values()
            if len(_grouped(own, axis)) >= fewest and len(_grouped(own, along)) > 1
        ]
        yield from (_heat_map(metric, own, axis, apart) for own in maps)
        if maps and len(_grouped(maps[0], axis)) > _MOST_LAYERS_AS_CURVES:
            return
    off_axis = [row for row in rows if row.get(along) is None]
    is_crowded = any(row["arm"] not in ("steered", "clean") for row in off_axis) and len(off_axis) > 3
    kept = [row for row in rows if row.get(along) is not None or row["arm"] == "steered"]
    yield from _curves(metric, kept if is_crowded else rows, along, others)
    if is_crowded:
        yield _categories(metric, off_axis)


def _curves(metric: str, rows: Sequence[Row], along: str, others: list[str]) -> Iterator[Chart]:
    """Other axes tell lines apart while the lines are few, and after that they tell plots apart."""
    on_axis = [
        row
        for row in rows
        if row.get(along) is not None and (row["layer"] is not None or along != "strength")
    ]
    placed = set(map(id, on_axis))
    level = [row for row in rows if id(row) not in placed]
    # An axis that never varies within an arm says no more than the arm's name.
    in_legend = [
        axis for axis in others if len(_grouped(on_axis, "arm", axis)) > len(_grouped(on_axis, "arm"))
    ]
    apart: list[str] = []
    while in_legend and len(_grouped(on_axis, "arm", "metric", *in_legend)) > (
        MOST_SERIES if len(_grouped(on_axis, "arm")) == 1 else 6
    ):
        apart.append(in_legend.pop())
    has_metrics, has_arms = (len(_grouped(own, key)) > 1 for own, key in ((rows, "metric"), (on_axis, "arm")))

    def series(row: Row) -> str:
        setting = setting_text(row, in_legend)
        arm = row["arm"] if has_arms or not setting or id(row) not in placed else ""
        return str(row["metric"] if has_metrics else ", ".join(filter(None, [arm, setting])))

    for own in _grouped(on_axis, *apart).values():
        beside = [row for row in level if all(row.get(axis) in (None, own[0].get(axis)) for axis in apart)]
        points = [point(row, x=row[along], series=series(row), line=row.get("direction")) for row in own]
        levels = [point(row, series=series(row)) for row in beside]
        title = _axis_title(along, own[0])
        note = _INTERVALS + f" A dashed line does not depend on the {title}." * bool(levels)
        yield Chart(
            _titled(f"{metric} by {title}", own[0], apart), note, charts.lines(points, levels, title, metric)
        )


def _axis_title(axis: str, row: Row) -> str:
    if axis == "strength":
        return _UNITS.get(row.get("scale") or "raw", f"strength ({row.get('scale')})")
    return _AXIS_TITLES.get(axis, axis.replace("_", " "))


def _titled(title: str, row: Row, axes: Sequence[str]) -> str:
    return f"{title} ({setting})" if (setting := setting_text(row, axes)) else title


def _heat_map(metric: str, rows: Sequence[Row], down: str, others: Sequence[str]) -> Chart:
    ordered = sorted(rows, key=lambda row: row["strength"])
    points = [point(row, x=axis_text(row["strength"]), y=row[down], series=row["arm"]) for row in ordered]
    across = _axis_title("strength", rows[0])
    spec = charts.heat_map(points, across, _axis_title(down, rows[0]), metric)
    return Chart(_titled(f"{metric} by {down} and {across}, {rows[0]['arm']}", rows[0], others), "", spec)


def _categories(metric: str, rows: Sequence[Row]) -> Chart:
    axes = varying_axes(rows)
    if len(_grouped(rows, "arm")) > len(_grouped(rows, *axes)) > 1:
        points = [point(row, label=row["arm"], series=setting_text(row, axes) or row["arm"]) for row in rows]
    else:
        points = [point(row, label=setting_text(row, axes) or row["arm"], series=row["arm"]) for row in rows]
    by = " and ".join(axes).replace("_", " ") or "arm"
    return Chart(f"{metric} by {by}", "Lines are 95% intervals.", charts.bars(points, metric))


def _by_member(rows: Sequence[Row]) -> Iterator[Chart]:
    """A group's tasks side by side, at their headline condition."""
    headline = [row for row in rows if row["value"] is not None and row["entry"] and "=" not in row["entry"]]
    for (metric,), own in _grouped(headline, "metric").items():
        if len(tasks := [task for (task,) in _grouped(own, "task")]) > 1:
            stem = tasks[0].partition("_")[0] + "_"
            stem = stem if all(task.startswith(stem) for task in tasks) else ""
            points = [point(row, label=row["task"].removeprefix(stem), series=row["arm"]) for row in own]
            strengths = {row["strength"] for row in own} - {0}
            at = f", at strength {axis_text(min(strengths))}" if len(strengths) == 1 else ""
            yield Chart(f"{metric} in each task{at}", "Lines are 95% intervals.", charts.bars(points, metric))


def _correlations(rows: Sequence[Row], first: str, second: str, across: str) -> Iterator[Chart]:
    steered = [row for row in rows if row["arm"] == "steered" and row["metric"] in (first, second)]
    others = [axis for axis in varying_axes(steered) if axis != across]
    for own in _grouped(steered, *others).values():
        pairs = [{row["metric"]: row for row in same} for same in _grouped(own, across).values()]
        points = [
            charts.against(pair[second], pair[first], axis_text(pair[first][across]), label=across)
            for pair in pairs
            if len(pair) == 2
        ]
        if points:
            note = f"A point for each {across}, with 95% intervals."
            yield Chart(
                _titled(f"{second} against {first}", own[0], others),
                note,
                charts.scatter(points, first, second),
            )


def _tradeoffs(tradeoff: Row) -> Iterator[Chart]:
    effect, axes = (
        tradeoff["effect"],
        [axis for axis in varying_axes(tradeoff["points"]) if axis != "strength"],
    )
    for cost, limit in (tradeoff["at_most"] | tradeoff["at_least"]).items():
        points = [
            charts.against(
                each["figures"][effect],
                each["figures"][cost],
                (each["arm"] == "steered" and setting_text(each, axes)) or each["arm"],
                label=setting_text(each, AXES),
                step=each["strength"],
            )
            for each in tradeoff["points"]
            if all(each["figures"].get(name, {}).get("value") is not None for name in (effect, cost))
        ]
        if points:
            note = "Lines follow rising strength, and whiskers are 95% intervals."
            note += " The dashed line is the budget." * (limit is not None)
            yield Chart(f"{effect} against {cost}", note, charts.scatter(points, cost, effect, limit))
