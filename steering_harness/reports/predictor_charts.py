"""The plots of a predictor's metrics."""

from collections.abc import Iterator

from steering_harness.reports import charts
from steering_harness.reports.charts import Chart, point
from steering_harness.reports.predictor_tables import strategy_text
from steering_harness.results.samples import Row

_COSTS = {"decoded_tokens": "decoded tokens a prompt", "token_passes": "whole cost a prompt (token passes)"}


def predictor_charts(metrics: Row) -> Iterator[Chart]:
    for cost, title in _COSTS.items() if metrics["search"] else ():
        if points := _search_points(metrics["search"], cost):
            note = "Each line raises K. For ranked search, it is the test set's front over K and threshold."
            yield Chart(
                f"Search: success against {cost.replace('_', ' ')}",
                note,
                charts.scatter(points, title, "success", log_x=True),
            )
    figures = metrics["figures"]
    points = [
        point(f["macro_f1"], n=f["n"], label=f["model"].replace("_", " "), series=f"{f['concepts']} concepts")
        for f in figures
    ]
    yield Chart("Macro-F1 on new prompts", "Lines are 95% intervals.", charts.bars(points, "macro-F1"))
    for figure in (each for each in figures if each["model"] == "predictor"):
        cells = [
            {"x": said, "y": label, "value": count / (sum(counts) or 1), "n": count, "text": str(count)}
            for label, counts in zip(metrics["classes"], figure["confusion"], strict=True)
            for said, count in zip(metrics["classes"], counts, strict=True)
        ]
        spec = charts.heat_map(cells, "predicted", "label", "share of the label", top_down=True)
        yield Chart(f"Confusion on {figure['concepts']} concepts", "Numbers count trials.", spec)
    for by in "token", "layer", "family":
        points = [
            point({"value": share}, label=group, series=by)
            for group, share in metrics["importance"][by].items()
        ]
        note = (
            ""
            if by == "family"
            else f"“all” is the summaries over {by}s, and “none” the strength and the vector's norm."
        )
        yield Chart(f"Importance by {by}", note, charts.bars(points, "share of the trees' gain"))


def _search_points(search: Row, cost: str) -> list[charts.Spec]:
    points = [each for each in search["points"] if each["concepts"] == "all" and each[cost]]
    front: list[Row] = []
    for each in sorted(points, key=lambda each: (each[cost], -each["success"]["value"])):
        if each["strategy"] == "ranked" and (
            not front or each["success"]["value"] > front[-1]["success"]["value"]
        ):
            front.append(each)
    return [
        point({"value": each["success"]["value"], "n": each["n"]}, x=each[cost], step=each[cost])
        | {"series": each["strategy"].replace("_", " "), "label": strategy_text(each)}
        for each in (*front, *(each for each in points if each["strategy"] != "ranked"))
    ]
