"""Searches replayed from the labels of a whole grid, with what each would have cost."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steering_harness.predictor.features import Matrix
from steering_harness.predictor.strategies import bisection, ranking
from steering_harness.predictor.table import SUCCESS, FeatureTable
from steering_harness.stats.intervals import Floats

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class ReplayedSearches:
    """Each holds a number for every search."""

    success: Floats
    decoded_tokens: Floats
    """As the study counts them: the drafts, and the mean reply length for each try."""
    token_passes: Floats
    """Tokens times the share of the blocks that they pass, with prompts and replays."""
    judge_calls: Floats


class LabelledGrids:
    """Each search is one concept, prompt and vector. Arrays are [searches, strengths], padded at the end."""

    def __init__(self, table: FeatureTable, chances: Matrix) -> None:
        searches = defaultdict(list)
        for row in np.argsort(np.abs(table.strength), kind="stable").tolist():
            searches[table.concept[row], table.prompt[row], table.series[row]].append(row)
        self.sizes = np.array([len(rows) for rows in searches.values()])
        self.width = int(self.sizes.max())
        self._is_real = np.arange(self.width) < self.sizes[:, None]
        rows = np.array([own + own[:1] * (self.width - len(own)) for own in searches.values()])
        self.concept, self.prompt, self.series = map(list, zip(*searches, strict=True))
        self.strength, self._label = table.strength[rows], table.label[rows]
        self.is_success = (self._label == SUCCESS) & self._is_real
        self._chances = np.where(self._is_real, chances[rows], -1)
        self._lengths, self._prompt_tokens = table.reply_tokens[rows], table.prompt_tokens[rows[:, 0]]
        self.mean_length, self.draft_tokens = float(table.reply_tokens.mean()), table.schema.draft_tokens
        self._above = table.costs.share_above if table.costs else np.nan

    def ascending(self) -> Integers:
        return self.by_preference(-np.abs(self.strength))

    def descending(self) -> Integers:
        return self.by_preference(np.abs(self.strength))

    def by_preference(self, preference: Floats) -> Integers:
        return ranking(np.where(self._is_real, preference, -np.inf))

    def bisecting(self) -> Integers:
        order = np.tile(np.arange(self.width), (len(self.sizes), 1))
        for own, labels, size in zip(order, self._label.tolist(), self.sizes.tolist(), strict=True):
            steps = bisection(size)
            own[0] = next(steps)
            with suppress(StopIteration):
                for step in range(1, size):
                    own[step] = steps.send(labels[own[step - 1]])
        return order

    def exhaustive(self) -> ReplayedSearches:
        return self._unranked(self.is_success.any(axis=1), self._is_real)

    def in_order(self, order: Integers, most_tries: int) -> ReplayedSearches:
        return self._unranked(*self._tried(order, np.minimum(most_tries, self.sizes)))

    def ranked(self, top_k: int, threshold: float) -> ReplayedSearches:
        candidates = np.minimum(top_k, (self._chances >= threshold).sum(axis=1))
        success, is_tried = self._tried(ranking(self._chances), candidates)
        tries, drafted = is_tried.sum(axis=1), np.minimum(self._lengths, self.draft_tokens) * self._is_real
        written = np.where(is_tried, self._lengths, drafted).sum(axis=1)
        replayed = self._above * (self._prompt_tokens + drafted.sum(axis=1) - self.sizes)
        return ReplayedSearches(
            success.astype(float),
            self.draft_tokens * self.sizes + tries * self.mean_length,
            self._reading(self.sizes) + written + replayed,
            tries.astype(float),
        )

    def _tried(self, order: Integers, most_tries: Integers) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Whether each search succeeds, and which strengths it tries before it stops."""
        hits = np.take_along_axis(self.is_success, order, axis=1)
        is_reached = (hits.cumsum(axis=1) - hits == 0) & (np.arange(self.width) < most_tries[:, None])
        is_tried = np.zeros_like(is_reached)
        np.put_along_axis(is_tried, order, is_reached, axis=1)
        return np.asarray((hits & is_reached).any(axis=1)), is_tried

    def _unranked(self, success: NDArray[np.bool_], is_tried: NDArray[np.bool_]) -> ReplayedSearches:
        tries = is_tried.sum(axis=1)
        passes = self._reading(tries) + (self._lengths * is_tried).sum(axis=1)
        return ReplayedSearches(success.astype(float), tries * self.mean_length, passes, tries.astype(float))

    def _reading(self, strengths: Integers) -> Floats:
        """A prompt passes the lower blocks once, and the upper ones for each strength."""
        return np.asarray(self._prompt_tokens * (1 - self._above + self._above * strengths))
