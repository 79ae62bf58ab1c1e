"""A ranking's tables: the rows that runs give it, kept apart by protocol, and ranked."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from steering_harness.boards.runs import Protocol, Run, is_under
from steering_harness.boards.schema import Column, Ranking
from steering_harness.hashing import digest
from steering_harness.results.facts import adapter_hash, model_label
from steering_harness.results.figures import estimate_in, interval_of
from steering_harness.results.samples import AXES, Row, setting_text, varying_axes
from steering_harness.stats.independent import less, ranks

_FIGURE_KEYS = "value", "ci_low", "ci_high", "n", "n_unscored"


@dataclass
class Entry:
    model: str
    setting: str
    figures: dict[str, Row | None]
    run: Run
    why_unranked: str | None = None
    rank: int | None = None
    is_tied: bool = False

    @property
    def rank_text(self) -> str:
        return "" if self.rank is None else f"{self.rank}{'=' * self.is_tied}"


@dataclass(frozen=True)
class Standings:
    ranking: Ranking
    description: str
    subset: str
    entries: list[Entry]

    @property
    def caption(self) -> str:
        return f"{self.description}." + f" Subset: {self.subset}." * bool(self.subset)


def standings_of(ranking: Ranking, runs: Collection[Run]) -> Iterator[Standings]:
    """Of runs that repeat a model and setting, the latest counts."""
    metrics = {column.metric for column in ranking.columns}
    for subject in ranking.tasks:
        protocols: dict[str, Protocol] = {}
        entries: dict[str, dict[str, Entry]] = defaultdict(dict)
        for run in sorted((run for run in runs if run.has(subject)), key=lambda run: run.date):
            if own := dict(_entries(ranking, subject, run)):
                protocol = run.protocol(subject, metrics, ranking.free)
                protocols[key := digest(protocol.terms)] = protocol
                entries[key] |= own
        by_size = sorted(entries, key=lambda key: (bool(protocols[key].subset), -len(entries[key])))
        for key in by_size:
            protocol, first = protocols[key], protocols[by_size[0]].terms
            differing = sorted(
                term for term in {*first, *protocol.terms} if first.get(term) != protocol.terms.get(term)
            )
            apart = f"; ranked apart for its {', '.join(differing)}" * bool(differing)
            yield Standings(
                ranking,
                protocol.description + apart,
                protocol.subset,
                _ranked(ranking, [*entries[key].values()]),
            )


def _entries(ranking: Ranking, subject: str, run: Run) -> Iterator[tuple[str, Entry]]:
    """One for each condition in which the run has the ranking figure, with what makes it that entry."""
    leading = _matching(ranking.columns[0], subject, run)
    free = [{k: v for k, v in each.items() if is_under(k, ranking.free)} for each in run.settings(subject)]
    varying = {"layer", *varying_axes(leading), *(key.rpartition(".")[2] for key in ranking.free)}
    for lead in leading or [{}]:
        found = {column.name: _beside(lead, _matching(column, subject, run)) for column in ranking.columns}
        if any(found.values()):
            figures = {column.name: _figure(column, found) for column in ranking.columns}
            scale = lead.get("adapter_scale")
            model = run.model if scale != 0 else {**run.model, "adapter": None, "has_adapter": False}
            shown = [a for a in AXES if (scale not in (0, 1) if a == "adapter_scale" else a in varying)]
            entry = Entry(model_label(model), setting_text(lead, shown), figures, run)
            vectors = [{k: v for k, v in each.items() if k.rpartition(".")[2] not in AXES} for each in free]
            identity = (
                model["revision"],
                adapter_hash(model),
                model["dtype"],
                run.seed,
            )
            yield digest(entry.model, entry.setting, lead.get("strength"), identity, vectors), entry


def _matching(column: Column, subject: str, run: Run) -> list[Row]:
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
    return {key: own.get(key) for key in _FIGURE_KEYS}


def _ranked(ranking: Ranking, entries: list[Entry]) -> list[Entry]:
    by_name = {column.name: column for column in ranking.columns}
    first = ranking.columns[0]

    def order(name: str, entry: Entry) -> tuple[Any, ...]:
        figure, sign = entry.figures[name], -1 if by_name[name].better == "higher" else 1
        return figure is None, figure and sign * figure["value"], entry.model

    for entry in entries:
        entry.why_unranked = _why_unranked(ranking, entry, by_name)
    ranked = sorted((e for e in entries if not e.why_unranked), key=lambda e: order(first.name, e))
    estimates = [estimate_in(figure) for entry in ranked if (figure := entry.figures[first.name])]
    for entry, place in zip(ranked, ranks(estimates, first.better == "higher"), strict=True):
        entry.rank, entry.is_tied = place
    rest = (entry for entry in entries if entry.why_unranked)
    return ranked + sorted(rest, key=lambda entry: order(ranking.unranked_by or first.name, entry))


def _why_unranked(ranking: Ranking, entry: Entry, columns: dict[str, Column]) -> str | None:
    first = ranking.columns[0]
    if (figure := entry.figures[first.name]) is None:
        return f"no figure for {first.title}"
    # Those left out may be just the trials that steering broke.
    if (figure["n_unscored"] or 0) > figure["n"] / 10:
        return f"{figure['n_unscored']} trials are unscored"
    if (floor := ranking.ranked_above) is not None and (
        figure["ci_low"] is None or figure["ci_low"] <= floor
    ):
        return f"not clearly above {floor:g}"
    for name, bounds in ranking.ranked_if.items():
        if (other := entry.figures[name]) is None or not bounds.admits(other["value"]):
            return f"{columns[name].title} is {'outside its limit' if other else 'missing'}"
    return None


def entrant_names(entries: Sequence[Entry]) -> list[str]:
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
