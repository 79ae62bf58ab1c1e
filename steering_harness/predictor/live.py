"""Searches for each prompt's strength on a live model, and stops at its first success."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, cast

from steering_harness.engine.drafts import Drafts
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Generate, Tokens
from steering_harness.judges.coherence import is_looping
from steering_harness.predictor.features import features_of
from steering_harness.predictor.model import Predictor
from steering_harness.predictor.strategies import bisection, ranking
from steering_harness.predictor.table import SUCCESS
from steering_harness.progress import Advance
from steering_harness.run.plan import Trial
from steering_harness.run.scoring import trace_of

_NEARLY_FREE_ROWS = {"cpu": 12, "accelerator": 64}
"""A step with this many rows takes not much longer than a step with one."""


class Try(NamedTuple):
    trial: Trial
    label: int
    shows_concept: bool
    reply: str
    reason: str


Judged = Callable[[Sequence[Trial], Sequence[Tokens]], list[Try]]


@dataclass(eq=False)
class Search:
    """One prompt's."""

    clean: Trial
    grid: list[Trial]
    """From the weakest strength to the strongest."""
    unsteered: Try | None = None
    tries: list[Try] = field(default_factory=list)
    written: dict[Trial, int] = field(default_factory=dict)
    """The tokens decoded for each, which may be a draft or a reply that was never judged."""

    @property
    def success(self) -> Try | None:
        return self.tries[-1] if self.tries and self.tries[-1].label == SUCCESS else None

    @property
    def is_open(self) -> bool:
        return not (self.success or (self.unsteered and self.unsteered.shows_concept))


def request_of(trial: Trial) -> Generate:
    return cast("Generate", trial.requests[0])


def by_bisection(
    searches: Sequence[Search], engine: Engine, judged: Judged, most_tries: int, advance: Advance
) -> None:
    steps = {search: bisection(len(search.grid)) for search in searches}
    weights, remaining = searches[0].clean.weights, list(searches)

    def write(requests: Sequence[Generate]) -> list[Tokens]:
        return engine.run(requests, weights, None)

    for _ in range(most_tries):
        places = {s: steps[s].send(s.tries[-1].label) if s.tries else next(steps[s]) for s in remaining}
        _try({search: [search.grid[place]] for search, place in places.items()}, write, judged)
        remaining = [search for search in remaining if search.is_open]
        advance(len(places) - len(remaining))


def by_rank(
    searches: Sequence[Search],
    engine: Engine,
    judged: Judged,
    predictor: Predictor,
    top_k: int,
    threshold: float,
    advance: Advance,
) -> None:
    """Candidates are finished in growing waves, whose size has no bearing on which success ranks best."""
    groups = [[request_of(trial) for trial in (*search.grid, search.clean)] for search in searches]
    free_rows = _NEARLY_FREE_ROWS["cpu" if engine.source.device.type == "cpu" else "accelerator"]
    with closing(engine.drafts(groups, searches[0].clean.weights, top_k + 1)) as batches:
        for drafts in batches:
            own = [search for search in searches if request_of(search.clean) in drafts]
            waiting = {s: list(_candidates(s, drafts, predictor, threshold))[:top_k] for s in own}
            wave, finish = 1, partial(drafts.finish, is_hopeless=is_looping)
            while waiting:
                wave = max(wave, free_rows // len(waiting))
                _try({search: trials[:wave] for search, trials in waiting.items()}, finish, judged)
                waiting = {s: trials[wave:] for s, trials in waiting.items() if s.is_open and trials[wave:]}
                wave *= 2
            for search in own:
                search.written = {t: len(drafts.written(request_of(t))) for t in search.grid} | search.written
            advance(len(own))
            del drafts, finish


def _candidates(search: Search, drafts: Drafts, predictor: Predictor, threshold: float) -> Iterator[Trial]:
    schema = predictor.record.features
    traces = [trace_of(request, drafts.geometry(request), 0) for request in map(request_of, search.grid)]
    chances = predictor.probabilities(features_of(traces, schema.tokens, schema.layers))[:, SUCCESS]
    return (search.grid[place] for place in ranking(chances) if chances[place] >= threshold)


def _try(
    chosen: dict[Search, list[Trial]], write: Callable[[Sequence[Generate]], list[Tokens]], judged: Judged
) -> None:
    """The clean reply is written beside a search's first tries. None is judged once the search is over."""
    queues = {search: [search.clean] * (not search.unsteered) + trials for search, trials in chosen.items()}
    trials = [trial for own in queues.values() for trial in own]
    replies = dict(zip(trials, write([request_of(trial) for trial in trials]), strict=True))
    for search, own in queues.items():
        search.written |= {trial: len(replies[trial]) for trial in own}
    while heads := {search: own.pop(0) for search, own in queues.items() if own and search.is_open}:
        turn = list(heads.values())
        for search, found in zip(heads, judged(turn, [replies[trial] for trial in turn]), strict=True):
            if found.trial is search.clean:
                search.unsteered = found
            else:
                search.tries.append(found)
