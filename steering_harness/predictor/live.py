"""Searches for each prompt's strength on a live model, and stops at its first success."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from typing import NamedTuple, cast

from steering_harness.base.progress import Advance
from steering_harness.engine.backend import Drafts
from steering_harness.engine.batching import halved
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Generate, Tokens
from steering_harness.judges.coherence import is_looping
from steering_harness.predictor.features import features_of
from steering_harness.predictor.model import Predictor
from steering_harness.predictor.strategies import possible_tries, ranking
from steering_harness.predictor.table import SUCCESS
from steering_harness.trials.planning import Trial
from steering_harness.trials.samples import trace_of


class JudgedReply(NamedTuple):
    trial: Trial
    label: int
    shows_concept: bool
    reply: str
    reason: str


JudgeReplies = Callable[[Sequence[Trial], Sequence[Tokens]], list[JudgedReply]]


@dataclass(eq=False)
class PromptSearch:
    """One prompt's."""

    clean: Trial
    grid: list[Trial]
    """From the weakest strength to the strongest."""
    queue: list[Trial] = field(default_factory=list)
    """What is yet to be judged, in order."""
    unsteered: JudgedReply | None = None
    tries: list[JudgedReply] = field(default_factory=list)
    decoded_tokens: int = 0
    """With the drafts, and the replies that were never judged."""

    @property
    def requests(self) -> list[Generate]:
        return [request_of(trial) for trial in (*self.grid, self.clean)]

    @property
    def success(self) -> JudgedReply | None:
        return self.tries[-1] if self.tries and self.tries[-1].label == SUCCESS else None

    @property
    def is_open(self) -> bool:
        return not (self.success or (self.unsteered and self.unsteered.shows_concept))


def _busy_rows(engine: Engine) -> int:
    """With fewer rows than this, most of a step's time goes on reading the weights."""
    return 24 if engine.info.device_type == "cpu" else 128


def request_of(trial: Trial) -> Generate:
    return cast("Generate", trial.requests[0])


def by_bisection(
    searches: Sequence[PromptSearch], engine: Engine, judged: JudgeReplies, most_tries: int, advance: Advance
) -> None:
    """While searches are few, the tries that may come later are written beside the next, at little cost."""
    remaining = list(searches)
    replies: dict[Generate, Tokens] = {}

    def upcoming(search: PromptSearch) -> Iterator[Trial]:
        labels = [each.label for each in search.tries]
        return (search.grid[place] for place in possible_tries(len(search.grid), labels, most_tries))

    def unwritten(trials: Iterable[Trial]) -> list[Generate]:
        return [request for request in dict.fromkeys(map(request_of, trials)) if request not in replies]

    for _ in range(most_tries):
        for search in remaining:
            search.queue = [*([] if search.tries else [search.clean]), next(upcoming(search))]
        if lacking := [search for search in remaining if unwritten(search.queue)]:
            rows = max(1, _busy_rows(engine) // len(lacking))
            wanted = [
                request
                for search in lacking
                for request in unwritten([*search.queue, *upcoming(search)])[: max(rows, len(search.queue))]
            ]
            replies |= zip(wanted, engine.run(wanted, searches[0].clean.variant, None), strict=True)
        _judge_in_order(remaining, replies, judged)
        advance(sum(not search.is_open for search in remaining))
        remaining = [search for search in remaining if search.is_open]
        if not remaining:
            break
    for search in searches:
        search.decoded_tokens = sum(len(replies.get(request, ())) for request in search.requests)


def by_rank(
    searches: Sequence[PromptSearch],
    engine: Engine,
    judged: JudgeReplies,
    predictor: Predictor,
    top_k: int,
    threshold: float,
    advance: Advance,
) -> None:
    waiting, most = dict.fromkeys(searches), len(searches)

    def finish(own: Sequence[PromptSearch], drafts: Drafts) -> None:
        for search in own:
            search.queue = [search.clean, *islice(_candidates(search, drafts, predictor, threshold), top_k)]
            # It may be begun again, after memory ran out.
            search.unsteered, search.tries = None, []
        replies: dict[Generate, Tokens] = {}
        while wanted := _soonest_needed(own, replies):
            replies |= drafts.advance(wanted[: max(_busy_rows(engine), 2 * len(own))], is_looping)
            _judge_in_order(own, replies, judged)
        for search in own:
            search.decoded_tokens = sum(len(drafts.written(request)) for request in search.requests)
            del waiting[search]
        advance(len(own))

    def run(taken: Sequence[PromptSearch]) -> None:
        groups = [search.requests for search in taken]
        with closing(engine.drafts(groups, taken[0].clean.variant, top_k + 1)) as batches:
            for drafts in batches:
                finish([search for search in taken if request_of(search.clean) in drafts], drafts)
                del drafts

    while taken := list(islice(waiting, most)):
        try:
            run(taken)
        except RuntimeError as error:
            most = halved(len(taken), error)


def _soonest_needed(searches: Sequence[PromptSearch], finished: Container[Generate]) -> list[Generate]:
    """Each open search's next candidate, then each one's next but one, and so on."""
    queues = [
        [r for r in map(request_of, search.queue) if r not in finished]
        for search in searches
        if search.is_open
    ]
    return [request for turn in zip_longest(*queues) for request in turn if request]


def _candidates(
    search: PromptSearch, drafts: Drafts, predictor: Predictor, threshold: float
) -> Iterator[Trial]:
    schema = predictor.record.features
    traces = [trace_of(request, drafts.geometry(request), 0) for request in map(request_of, search.grid)]
    chances = predictor.probabilities(features_of(traces, schema.tokens, schema.layers))[:, SUCCESS]
    return (search.grid[place] for place in ranking(chances) if chances[place] >= threshold)


def _judge_in_order(
    searches: Sequence[PromptSearch], replies: Mapping[Generate, Tokens], judged: JudgeReplies
) -> None:
    """As far as the replies go. None is judged once its search is over."""
    while ready := [s for s in searches if s.is_open and s.queue and request_of(s.queue[0]) in replies]:
        trials = [search.queue.pop(0) for search in ready]
        for search, found in zip(
            ready, judged(trials, [replies[request_of(t)] for t in trials]), strict=True
        ):
            if found.trial is search.clean:
                search.unsteered = found
            else:
                search.tries.append(found)
