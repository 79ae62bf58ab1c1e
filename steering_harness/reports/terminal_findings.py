"""What a run found, for the terminal: trade-offs, an adapter against its base, agreement and verdicts."""

from collections.abc import Iterable, Iterator, Sequence

from steering_harness.reports.settings import axes_to_show, condition_cells, differing_axes
from steering_harness.reports.terminal import (
    estimate_text,
    figure_text,
    n_text,
    number_text,
    print_table,
    printable,
)
from steering_harness.results.axes import Axes, axis_text
from steering_harness.results.estimates import ACHIEVED, PairedDifference
from steering_harness.results.findings import Agreement, Tradeoff, TradeoffPoint, Verdict


def print_against_base(differences: Sequence[PairedDifference]) -> None:
    """Of a sweep, only the mean over its strengths."""
    swept = {each.task for each in differences if is_over_strengths(each)}
    if shown := [each for each in differences if is_over_strengths(each) or each.task not in swept]:
        axes = axes_to_show(shown)
        print("The adapter less the base model. With no strength, the mean over strengths.")
        print_table(
            ["task", "arm", *axes, "metric", "difference", "p (Holm)", "n"],
            [
                [
                    d.task,
                    *condition_cells(d, axes),
                    d.metric,
                    figure_text(d),
                    number_text(d.p_holm),
                    n_text(d),
                ]
                for d in shown
            ],
        )


def is_over_strengths(difference: PairedDifference) -> bool:
    return difference.axes.get("strength") is None


def print_agreement(agreements: Sequence[Agreement]) -> None:
    def cells(each: Agreement) -> list[str]:
        share = estimate_text(each.agreement, each.ci_low, each.ci_high)
        return [
            each.task,
            each.metric,
            " and ".join(each.judges),
            share,
            number_text(each.kappa),
            str(each.n),
        ]

    if agreements:
        print_table(["task", "metric", "judges", "agreement", "kappa", "n"], map(cells, agreements))


def verdict_setting(verdict: Verdict, verdicts: Sequence[Verdict]) -> list[str]:
    """That in which the other verdicts of its task and arm differ."""
    own = [each for each in verdicts if (each.task, each.arm) == (verdict.task, verdict.arm)]
    has_sets = verdict.set is not None and len({each.set for each in own} - {None}) > 1
    return [f"set {verdict.set}"] * has_sets + _named_values(verdict.axes, differing_axes(own))


def _named_values(axes: Axes, names: Iterable[str]) -> list[str]:
    return [f"{name} {axis_text(axes[name])}" for name in names if axes.get(name) is not None]


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    for each in verdicts:
        sign = "positive" if each.sign > 0 else "negative"
        subject = ", ".join([each.task, each.arm, *verdict_setting(each, verdicts), sign])
        reason = f" ({each.reason})" if each.reason else ""
        print(f"{printable(subject)}: {each.verdict}{reason}\n  {each.summary}")


def print_tradeoff(tradeoff: Tradeoff) -> None:
    points, effect = tradeoff.points, tradeoff.effect
    axes, costs = axes_to_show(points), [*tradeoff.at_most, *tradeoff.at_least]
    budget = [
        f"{metric} {relation} {limit:g}"
        for limits, relation in ((tradeoff.at_most, "≤"), (tradeoff.at_least, "≥"))
        for metric, limit in limits.items()
        if limit is not None
    ]

    def cells(point: TradeoffPoint) -> Iterator[str]:
        yield from condition_cells(point, axes)
        yield from (_achieved_text(point, name) for name in ACHIEVED)
        for metric in effect, *costs:
            figure = point.figures.get(metric)
            yield figure_text(figure) + " *" * (metric in point.front) if figure else ""
        if budget:
            yield {True: "within", False: "over", None: ""}[point.within_budget]

    print(f"{tradeoff.group}: * marks the Pareto front of {effect} against that cost")
    print_table(
        ["arm", *axes, *ACHIEVED, effect, *costs, *["budget"] * bool(budget)],
        [list(cells(point)) for point in points],
    )
    if any(point.arm == "random" for point in points):
        print("Random directions have the real vector's length and coefficient.")
    if budget:
        print(f"Budget: {', '.join(budget)}")
        for point in tradeoff.strongest:
            setting = ", ".join(_named_values(point.axes, axes))
            coefficient, gain = _achieved_text(point, "coefficient"), figure_text(point.figures[effect])
            print(f"Strongest within it: {setting} (coefficient {coefficient}), with {effect} {gain}")
        if not tradeoff.strongest:
            print("No setting that steers is within it, together with all weaker ones.")


def _achieved_text(point: TradeoffPoint, name: str) -> str:
    if (figure := point.figures.get(name)) is None or figure.value is None:
        return ""
    return f"{figure.value:.4g}" if name == "coefficient" else f"{figure.value:.2f}"
