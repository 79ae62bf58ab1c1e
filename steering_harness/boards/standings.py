"""A ranking's tables: its rows, kept apart by protocol, and ranked."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.boards.entries import BoardRow, entries_of, tell_apart
from steering_harness.boards.runs import BoardRun, EvaluationProtocol
from steering_harness.boards.schema import Column, Ranking
from steering_harness.stats.independent import ranks


@dataclass(frozen=True)
class Standings:
    ranking: Ranking
    description: str
    subset: str
    entries: list[BoardRow]

    @property
    def caption(self) -> str:
        return f"{self.description}." + f" Subset: {self.subset}." * bool(self.subset)


def standings_of(ranking: Ranking, runs: Collection[BoardRun]) -> Iterator[Standings]:
    """Of runs that repeat a model and setting, the latest counts."""
    metrics = {column.metric for column in ranking.columns}
    for subject in ranking.tasks:
        protocols: dict[str, EvaluationProtocol] = {}
        entries: dict[str, dict[str, BoardRow]] = defaultdict(dict)
        for run in sorted((run for run in runs if run.has(subject)), key=lambda run: run.date):
            protocol = run.protocol(subject, metrics, ranking.free)
            for entry in entries_of(ranking, subject, run):
                # A strength means something else on another scale.
                own = replace(protocol, terms=protocol.terms | {"scale": entry.scale or "raw"})
                protocols[key := digest(own.terms)] = own
                entries[key][entry.identity] = entry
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


def _ranked(ranking: Ranking, entries: list[BoardRow]) -> list[BoardRow]:
    by_name = {column.name: column for column in ranking.columns}
    first = ranking.columns[0]

    def order(name: str, entry: BoardRow) -> tuple[Any, ...]:
        figure, sign = entry.figures[name], -1 if by_name[name].better == "higher" else 1
        return figure is None, figure and sign * figure.value, entry.model

    tell_apart(entries)
    for entry in entries:
        entry.why_unranked = _why_unranked(ranking, entry, by_name)
    ranked = sorted((e for e in entries if not e.why_unranked), key=lambda e: order(first.name, e))
    estimates = [figure.estimate for entry in ranked if (figure := entry.figures[first.name])]
    for entry, place in zip(ranked, ranks(estimates, first.better == "higher"), strict=True):
        entry.rank, entry.is_tied = place
    rest = (entry for entry in entries if entry.why_unranked)
    return ranked + sorted(rest, key=lambda entry: order(ranking.unranked_by or first.name, entry))


def _why_unranked(ranking: Ranking, entry: BoardRow, columns: dict[str, Column]) -> str | None:
    first = ranking.columns[0]
    if (figure := entry.figures[first.name]) is None:
        return f"no figure for {first.title}"
    for name in first.name, *first.minus, *ranking.ranked_if:
        # Those left out may be just the trials that steering broke.
        if (own := entry.figures[name]) and (own.n_unscored or 0) > own.n / 10:
            return f"{own.n_unscored} trials of {columns[name].title} are unscored"
    if (floor := ranking.ranked_above) is not None and (figure.ci_low is None or figure.ci_low <= floor):
        return f"not clearly above {floor:g}"
    for name, bounds in ranking.ranked_if.items():
        if (other := entry.figures[name]) is None or not bounds.admits(other.value):
            return f"{columns[name].title} is {'outside its limit' if other else 'missing'}"
    return None
