"""Holds a user's judge to the protocol, so that a slip in it is an error and never a wrong figure."""

import json
import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

from steering_harness.base.errors import InputError, unknown
from steering_harness.base.schema import checked_name
from steering_harness.judges.protocol import INCOHERENT, Case, Judge, Judgement
from steering_harness.plugins.fingerprint import fingerprint
from steering_harness.plugins.function import blaming


class CheckedJudge(Judge[Hashable]):
    def __init__(self, judge: Judge[Any], name: str) -> None:
        """`name` is that of the user's code, for messages."""
        if not isinstance(judge, Judge):
            raise InputError(f"`build` must return a Judge, not {type(judge).__name__}")
        self._judge, self._name = judge, name
        self.metrics = _names(getattr(judge, "metrics", ()), "metrics")
        if not self.metrics:
            raise InputError("it needs `metrics`, the names of its scores")
        self.metrics_needing_target = _names(judge.metrics_needing_target, "metrics_needing_target")
        for metric in (*self.metrics_needing_target, *_names(judge.scales, "scales")):
            if metric not in self.metrics:
                raise InputError(unknown("metric", metric, self.metrics))
        self.scales, self.coherent_only = judge.scales, judge.coherent_only

    @property
    def rates(self) -> Sequence[str]:
        return self._judge.rates

    @property
    def usage(self) -> Mapping[str, int]:
        with blaming(self._name):
            return {str(what): int(count) for what, count in self._judge.usage.items()}

    def prepare(self) -> Mapping[str, Any] | None:
        with blaming(self._name):
            model = self._judge.prepare()
        if model is None:
            return None
        try:
            json.dumps({**model, "name": model["name"]}, allow_nan=False)
        except (TypeError, KeyError, ValueError):
            raise InputError(
                "`prepare` must return None, or a dictionary of JSON values with the model's `name`"
            ) from None
        return dict(model)

    def query(self, case: Case) -> Hashable:
        with blaming(self._name):
            query: Hashable = self._judge.query(case)
        try:
            hash(query)
        except TypeError as error:
            raise InputError(
                f"`query` must return a hashable value, such as text or a tuple: {error}"
            ) from None
        return query

    def cache_key(self, query: Hashable) -> str:
        """A user's query may be an object whose printed form leaves something out."""
        return fingerprint(query)

    def decide(self, queries: Sequence[Hashable]) -> Iterator[tuple[Hashable, Judgement]]:
        waiting = set(queries)
        with blaming(self._name):
            for pair in self._judge.decide(list(queries)) or ():
                if not (isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[1], Judgement)):
                    raise InputError("`decide` must yield pairs of a query and a Judgement")
                query, judgement = pair
                if query not in waiting:
                    raise InputError("`decide` judged a query twice, or one that it was not given")
                waiting.remove(query)
                scores = checked_scores(judgement.scores, self.metrics)
                self._check_rates(scores)
                yield query, Judgement(scores, str(judgement.reason))
        self.scales = self._judge.scales  # A function's may show only in its scores.
        if waiting:
            raise InputError(f"`decide` gave no judgement for {len(waiting)} of {len(queries)} queries")

    def _check_rates(self, scores: Mapping[str, float | None]) -> None:
        for metric in self.rates:
            if scores.get(metric) not in (0, 1, None):
                raise InputError(
                    f"{metric} is {scores[metric]}, but a rate is 0 or 1: list it under `scales`"
                )


def checked_scores(scores: object, metrics: Collection[str]) -> dict[str, float | None]:
    if not isinstance(scores, Mapping):
        raise InputError(f"a Judgement's scores must be a dictionary, not {type(scores).__name__}")
    for metric in scores:
        if metric not in metrics:
            raise InputError(unknown("metric", str(metric), metrics))
    return {metric: None if score is None else _number(metric, score) for metric, score in scores.items()}


def _number(metric: str, score: Any) -> float:
    if getattr(score, "shape", None) in ((), (1,)):
        score = score.item()
    if not isinstance(score, Real):
        # The value itself may be the reply, which a sensitive task keeps out of messages.
        raise InputError(f"{metric} must be a number, True, False or None, not {type(score).__name__}")
    if not math.isfinite(score):
        raise InputError(f"{metric} is {score}; None leaves a reply unscored")
    return float(score)


def _names(given: Any, attribute: str) -> list[str]:
    is_list = isinstance(given, Collection) and not isinstance(given, str)
    if not is_list or not all(isinstance(each, str) for each in given):
        raise InputError(f"`{attribute}` must be a list of names, not {given!r:.60}")
    names = list(given)
    for name in names:
        try:
            checked_name(name)
        except ValueError as error:
            raise InputError(f"the metric {error}") from None
        if name == INCOHERENT or names.count(name) > 1:
            raise InputError(f"{name!r} is already a metric; choose another name")
    return names
