"""What a run found, and what limits it, in plain words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from steering_harness.reports.facts import read_a_mirror
from steering_harness.reports.terminal import number_text
from steering_harness.reports.terminal_findings import verdict_setting
from steering_harness.results.samples import AXES, Row, setting_text, varying_axes

_MOST_FIGURES = 6
_VERDICTS = {
    "lever": "The direction is a lever",
    "artefact": "The effect is an artefact",
    "readout": "The direction is only a readout",
    "inconclusive": "The evidence is inconclusive",
}


@dataclass(frozen=True)
class Finding:
    lead: str
    detail: str


def findings_of(subject: str, results: Row, rows_by_task: dict[str, list[Row]]) -> list[Finding]:
    """A group with no figures of its own gives each of its tasks' first."""
    tasks = results["group_subtasks"].get(subject, [subject])
    found = [
        each
        for tradeoff in results["tradeoffs"]
        if tradeoff["group"] == subject
        for each in _budget(tradeoff)
    ]
    verdicts = [row for row in results["verdicts"] if row["task"] in tasks]
    found += [_verdict(row, verdicts, subject) for row in verdicts]
    found += [
        _adapter_effect(row)
        for row in results["differences"]
        if row["task"] in tasks and _is_over_a_sweep(row, rows_by_task)
    ]
    if subject in rows_by_task:
        return [*found, *list(_figures(subject, results, rows_by_task))[:_MOST_FIGURES]]
    for task in tasks[: 2 * _MOST_FIGURES]:
        found += [
            Finding(f"{task}: {f.lead}", f.detail) for f in list(_figures(task, results, rows_by_task))[:1]
        ]
    return found


def _verdict(row: Row, verdicts: Sequence[Row], subject: str) -> Finding:
    about = [*[row["task"]] * (row["task"] != subject), *[f"{row['arm']} arm"] * (row["arm"] != "steered")]
    about += [*verdict_setting(row, verdicts), f"{'positive' if row['sign'] > 0 else 'negative'} strengths"]
    return Finding(f"{_VERDICTS[row['verdict']]} ({', '.join(about)})", row["summary"])


def _is_over_a_sweep(row: Row, rows_by_task: dict[str, list[Row]]) -> bool:
    """The adapter less its base, as a mean over strengths, on one of the task's first two metrics."""
    if (row["against"], row["arm"], row["strength"]) != ("base", "steered", None) or row["value"] is None:
        return False
    return row["metric"] in list(dict.fromkeys(each["metric"] for each in rows_by_task[row["task"]]))[:2]


def _adapter_effect(row: Row) -> Finding:
    return Finding(
        f"{row['task']}: the adapter changes “{row['metric']}” by {row['value']:+.3f}",
        f"That is the mean over strengths ({_interval(row)}), {_chance(row)}.",
    )


def _chance(difference: Row) -> str:
    p = difference["p_holm"]
    is_clear = p is not None and p < 0.05
    return f"more than chance explains (corrected p = {p:.2g})" if is_clear else "which chance could explain"


def _figures(task: str, results: Row, rows_by_task: dict[str, list[Row]]) -> Iterator[Finding]:
    by_metric = defaultdict(list)
    for row in rows_by_task.get(task, []):
        # With nothing scored under steering, the clean figure must not pass for its result.
        if row["value"] is not None or row["arm"] == "steered":
            by_metric[row["metric"]].append(row)
    differences = [row for row in results["differences"] if row["task"] == task]
    for metric, rows in by_metric.items():
        meaning = results["configs"][task].get("meanings", {}).get(metric) or f"A trial counts as “{metric}”"
        before, after = (
            (f"{meaning} in ", " of trials") if rows[0].get("is_rate") else (f"“{metric}” is ", "")
        )
        arm = "steered" if any(row["arm"] == "steered" for row in rows) else rows[0]["arm"]
        if not (own := [row for row in rows if row["arm"] == arm and row["value"] is not None]):
            yield Finding(f"“{metric}” has no value under steering", "No steered trial could be scored.")
            continue
        own = [row for row in own if row["entry"]] or own
        low, high = (pick(own, key=lambda row: row["value"]) for pick in (min, max))
        span = _value(low) if low["value"] == high["value"] else f"{_value(low)} to {_value(high)}"
        if len(own) == 1:
            detail = " ".join([_context(low), *_compared(low, differences)])
        else:
            detail = _extremes(own, low, high, [row for row in rows if row["arm"] == "clean" != arm])
        if "_mean" not in metric or len(by_metric) <= _MOST_FIGURES:
            yield Finding(before + span + after, detail)


def _value(row: Row, key: str = "value") -> str:
    return f"{row[key]:.1%}" if row.get("is_rate") else number_text(row[key])


def _interval(row: Row) -> str:
    if row["ci_low"] is None or row["ci_high"] is None:
        return f"n = {row['n']}"
    return f"95% interval {_value(row, 'ci_low')} to {_value(row, 'ci_high')}, n = {row['n']}"


def _context(row: Row) -> str:
    if row["layer"] is None:
        return f"With no steering ({_interval(row)})."
    if not row["strength"]:
        return f"At layer {row['layer']} ({_interval(row)})."
    steering = "Steered" if row["arm"] == "steered" else f"In the {row['arm']} arm,"
    return f"{steering} at {setting_text(row, ('layer', 'strength'))} ({_interval(row)})."


def _compared(row: Row, differences: Sequence[Row]) -> Iterator[str]:
    for each in differences:
        if (
            each["value"] is not None
            and each["against"] not in ("odd", "even")
            and all(each.get(k) == row.get(k) for k in ("arm", "metric", *AXES))
        ):
            other = "the base model" if each["against"] == "base" else f"the {each['against']} arm"
            gap = abs(each["value"])
            size = f"{100 * gap:.1f} points" if row.get("is_rate") else number_text(gap)
            size += f" {'below' if each['value'] < 0 else 'above'} {other}"
            yield f"That is {size}, {_chance(each)}." if each["value"] else f"That equals {other}."


def _extremes(rows: Sequence[Row], low: Row, high: Row, clean: Sequence[Row]) -> str:
    axes, weights = varying_axes(rows), varying_axes(clean)
    unsteered = [" at ".join(filter(None, [_value(row), setting_text(row, weights)])) for row in clean]
    where = f"it is lowest at {setting_text(low, axes)}, and highest at {setting_text(high, axes)}"
    return (
        f"Over {len(rows)} conditions, {where if high is not low else 'it is the same'} ({_interval(high)})."
        + f" Unsteered, it is {' and '.join(unsteered)}." * bool(clean)
    )


def _budget(tradeoff: Row) -> Iterator[Finding]:
    axes, effect = {"strength", *varying_axes(tradeoff["points"])}, tradeoff["effect"]
    for each in tradeoff["strongest"]:
        figures = each["figures"]
        costs = [
            f"{name} is {_value(figures[name])}"
            for name in tradeoff["at_most"] | tradeoff["at_least"]
            if name in figures
        ]
        setting, gain = setting_text(each, [a for a in AXES if a in axes]), figures[effect]
        yield Finding(
            f"The strongest setting within the budget is {setting}",
            f"There, {effect} is {_value(gain)} ({_interval(gain)}), {' and '.join(costs)}.",
        )
    if not tradeoff["strongest"] and any(each["within_budget"] is not None for each in tradeoff["points"]):
        yield Finding(
            "No setting is within the budget", "Even the weakest costs too much, or has unscored trials."
        )


def cautions_of(results: Row) -> Iterator[str]:
    tasks = results["n-samples"]
    if limited := [task for task in tasks if results["configs"][task]["limit"] is not None]:
        used, whole = (sum(tasks[task][key] for task in limited) for key in ("effective", "original"))
        if used < whole:
            yield f"This is a subset: {_listed(limited)} used {used:,} of {whole:,} documents."
    cut = [task for task in limited if tasks[task]["effective"] < tasks[task]["original"]]
    if in_order := [task for task in cut if not results["configs"][task]["shuffle"]]:
        yield f"{_listed(in_order)} took the first documents in the data's order, which are no random sample."
    if unscored := list(
        dict.fromkeys(r["task"] for r in results["conditions"] if r["n_unscored"] and r["task"] in tasks)
    ):
        yield f"Some trials of {_listed(unscored)} are unscored, and in no figure. The samples say why."
    if trained := sum(each.get("trained", 0) for each in tasks.values()):
        yield f"{trained} documents were left out, because the adapter was trained on them."
    if missed := results.get("out_of_reach"):
        yield f"{len(missed)} conditions were left out, because no strength reaches their goal."
    for name, judge in results["judges"].items():
        if failed := judge["usage"]["failed"]:
            yield f"The judge {name} failed on {failed} of {judge['usage']['queries']} replies."
    if read_a_mirror(results, tasks):
        yield "Datasets were read from a mirror, which may hold only part of the hub's."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{len(names)} tasks"
