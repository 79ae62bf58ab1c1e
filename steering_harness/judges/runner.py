"""The steps that every judge shares: incoherence, repeats and the cache."""

import json
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.judges.coherence import incoherence
from steering_harness.judges.protocol import INCOHERENT, Case, Judge, Judgement
from steering_harness.judges.services import Services

JUDGEMENT_VERSION = 2
"""Raise this with any change that alters a cached judgement."""


@dataclass(eq=False)
class JudgeRunner:
    """One judge at work, with a tally of what it has done."""

    judge: Judge[Any]
    config: Mapping[str, Any]
    services: Services
    tally: Counter[str] = field(default_factory=Counter)
    first_failure: str | None = None

    @cached_property
    def model(self) -> Mapping[str, Any] | None:
        return self.judge.prepare()

    def judgements(self, cases: Sequence[Case]) -> list[Judgement]:
        """A judgement for each case, with a value or None for every metric."""
        judge, fault_of = self.judge, cache(incoherence)
        faults = [judge.coherent_only and fault_of(case.response) for case in cases]
        queries = [judge.query(case) for case, fault in zip(cases, faults, strict=True) if not fault]
        answers = map(self._decided(list(dict.fromkeys(queries))).__getitem__, queries)

        unscored = dict.fromkeys(judge.reported_metrics)
        if_coherent = unscored | {INCOHERENT: 0.0} if judge.coherent_only else unscored
        if_incoherent = unscored | dict.fromkeys(judge.rates, 0.0) | {INCOHERENT: 1.0}
        no_target = dict.fromkeys(judge.metrics_needing_target)
        judgements = []
        for case, fault in zip(cases, faults, strict=True):
            given = Judgement(if_incoherent, f"incoherent: {fault}") if fault else next(answers)
            scores = {**if_coherent, **given.scores, **({} if case.targets else no_target)}
            judgements.append(Judgement(scores, given.reason))
        return judgements

    def _decided(self, queries: list[Hashable]) -> dict[Hashable, Judgement]:
        self.tally["queries"] += len(queries)
        if self.model is None or (store := self.services.cache) is None:
            decided = dict(self.judge.decide(queries) if queries else ())
        else:
            identity = digest(JUDGEMENT_VERSION, self.config, self.model)
            keys = {query: digest(identity, self.judge.cache_key(query)) for query in queries}
            stored = store.get(keys.values())
            decided = {
                query: Judgement(*json.loads(stored[key])) for query, key in keys.items() if key in stored
            }
            self.tally["cached"] += len(decided)
            missing = [query for query in queries if query not in decided]
            for query, judgement in self.judge.decide(missing) if missing else ():
                decided[query] = judgement
                # A failure is not kept, so that a rerun tries it again.
                if judgement.scores:
                    store.put({keys[query]: json.dumps([judgement.scores, judgement.reason]).encode()})
        failures = [judgement.reason for judgement in decided.values() if not judgement.scores]
        self.tally["failed"] += len(failures)
        self.first_failure = self.first_failure or next(iter(failures), None)
        return decided
