"""The rows that a run gives a ranking, and their names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from steering_harness.base.hashing import digest
from steering_harness.boards.runs import BoardRun, is_under
from steering_harness.boards.schema import Column, Ranking
from steering_harness.reports.facts import adapter_hash, model_label
from steering_harness.results.samples import AXES, Row, setting_text, varying_axes
from steering_harness.stats.independent import less
from steering_harness.summary.estimates import FIGURE_KEYS, estimate_in, interval_of

_OF_LOADING = "pretrained", "revision", "peft", "dtype", "device", "device_map", "trust_remote_code"


@dataclass
class BoardRow:
    model: str
    setting: str
    details: dict[str, str]
    """What else makes it this row. Each is shown only where two rows would otherwise read the same."""
    scale: str | None
    figures: dict[str, Row | None]
    run: BoardRun
    why_unranked: str | None = None
    rank: int | None = None
    is_tied: bool = False

    @property
    def identity(self) -> str:
        return digest(self.model, self.setting, self.details)

    @property
    def rank_text(self) -> str:
        return "" if self.rank is None else f"{self.rank}{'=' * self.is_tied}"


def entries_of(ranking: Ranking, subject: str, run: BoardRun) -> Iterator[BoardRow]:
    """One for each condition in which the run has the ranking figure."""
    first = ranking.columns[0]
    leading = _matching(first, subject, run)
    varying = {"layer", "strength", *varying_axes(leading), *(key.rpartition(".")[2] for key in ranking.free)}
    free = [
        {
            key: value
            for key, value in each.items()
            if is_under(key, ranking.free) and key.rpartition(".")[2] not in AXES
        }
        for each in run.settings(subject)
    ]
    for lead in leading or [{}]:
        found = {column.name: _beside(lead, _matching(column, subject, run)) for column in ranking.columns}
        if any(found.values()):
            weights = lead.get("adapter_scale")
            model: Row = run.model if weights != 0 else {**run.model, "adapter": None, "has_adapter": False}
            shown = [a for a in AXES if (weights not in (0, 1) if a == "adapter_scale" else a in varying)]
            args = {key: value for key, value in model.get("args", {}).items() if key not in _OF_LOADING}
            paths = {key: run.model_args.get(key) for key in args if run.model_args.get(key) != args[key]}
            details = {
                "revision": str(model["revision"])[:8],
                "adapter": str(adapter_hash(model))[:8],
                "dtype": str(model["dtype"]),
                "seed": str(run.seed),
                "options": " ".join(f"{key}={value}" for key, value in sorted(args.items())) or "none",
                "variant": digest(free, *sorted(paths.items()))[:6],
            }
            yield BoardRow(
                model_label(model),
                setting_text(lead, [axis for axis in shown if axis not in first.at]),
                details,
                lead.get("scale"),
                {column.name: _figure(column, found) for column in ranking.columns},
                run,
            )


def tell_apart(entries: Sequence[BoardRow]) -> None:
    namesakes = defaultdict(list)
    for entry in entries:
        namesakes[entry.model, entry.setting].append(entry)
    for same in namesakes.values():
        differing = [key for key in same[0].details if len({entry.details[key] for entry in same}) > 1]
        for entry in same:
            entry.setting = ", ".join(
                filter(None, [entry.setting, *(f"{key} {entry.details[key]}" for key in differing)])
            )


def _matching(column: Column, subject: str, run: BoardRun) -> list[Row]:
    rows = run.figures.get((column.task or subject, column.metric, column.against), [])
    wanted = column.at | ({"arm": column.arm} if column.arm else {})
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def _beside(lead: Row, rows: Sequence[Row]) -> Row | None:
    """The one figure under the same condition. A clean one, or a mean over strengths, stands beside all."""
    alike = [
        row
        for row in rows
        if all(
            None in (row.get(axis), lead.get(axis))
            or row[axis] == lead[axis]
            or (axis == "strength" and row["layer"] is None)
            for axis in AXES
        )
    ]
    alike = [row for row in alike if row is lead] or alike
    return alike[0] if len(alike) == 1 and alike[0]["value"] is not None else None


def _figure(column: Column, found: dict[str, Row | None]) -> Row | None:
    own, others = found[column.name], [found[name] for name in column.minus]
    if own is None or None in others:
        return None
    if others:
        largest = max(filter(None, others), key=lambda row: row["value"])
        own = {**own, **interval_of(less(estimate_in(own), estimate_in(largest)))}
    return {key: own.get(key) for key in FIGURE_KEYS}


def entrant_names(entries: Sequence[BoardRow]) -> list[str]:
    """Short names for a plot, all different."""
    models = [entry.model.partition("/")[2] or entry.model for entry in entries]
    names = models
    if len(set(names)) < len(names):
        shared = set.intersection(*({*entry.setting.split(", ")} for entry in entries))
        own = [[part for part in entry.setting.split(", ") if part not in shared] for entry in entries]
        names = [
            ", ".join([model] * (len(set(models)) > 1 or not parts) + parts)
            for model, parts in zip(models, own, strict=True)
        ]
    return [name if names.count(name) == 1 else f"{name} (row {row})" for row, name in enumerate(names, 1)]
