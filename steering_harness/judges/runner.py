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
        steps: list[Judgement | Hashable] = []
        for case in cases:
            if judge.coherent_only and (fault := fault_of(case.response)):
                rates = {metric: 0.0 for metric in judge.metrics if metric not in judge.scales}
                steps.append(Judgement(rates | {INCOHERENT: 1.0}, f"incoherent: {fault}"))
            else:
                steps.append(judge.query(case))
        decided = self._decided(
            list(dict.fromkeys(step for step in steps if not isinstance(step, Judgement)))
        )

        blank = dict.fromkeys(judge.reported_metrics)
        coherent = blank | {INCOHERENT: 0.0} if judge.coherent_only else blank
        no_target = dict.fromkeys(judge.metrics_needing_target)
        judgements = []
        for case, step in zip(cases, steps, strict=True):
            start, judgement = (blank, step) if isinstance(step, Judgement) else (coherent, decided[step])
            judgements.append(
                Judgement(
                    {**start, **judgement.scores, **({} if case.targets else no_target)}, judgement.reason
                )
            )
        return judgements

    verdicts = judgements  # The old name, until the tests that use it have changed.

    def _decided(self, queries: list[Hashable]) -> dict[Hashable, Judgement]:
        self.tally["queries"] += len(queries)
        if self.model is None or (store := self.services.cache) is None:
            decided = dict(self.judge.decide(queries) if queries else ())
        else:
            identity = digest(JUDGEMENT_VERSION, self.config, self.model)
            keys = {query: digest(identity, query) for query in queries}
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
