"""The first few tokens of many replies, of which only some are then finished."""

from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from steering_harness.backends.hf.batch import Batch
from steering_harness.backends.hf.replies import Replies
from steering_harness.engine.backend import Drafts
from steering_harness.engine.requests import Generate, Geometry, Tokens
from steering_harness.engine.text import TextCodec

Rerun = Callable[[Sequence[Generate]], list[Tokens]]

_TOKENS_BETWEEN_CHECKS = 8


class BatchDrafts(Drafts):
    """`rerun` writes a reply again if the batch's rows cannot wait, or if it needs room for thinking."""

    def __init__(
        self, batch: Batch, requests: Sequence[Generate], codec: TextCodec, rerun: Rerun, can_wait: bool
    ) -> None:
        self._rows = {request: row for row, request in enumerate(requests)}
        self._replies, self._rerun, self._can_wait = Replies(batch, requests, codec), rerun, can_wait
        assert self._replies.replay is not None
        self._replay = self._replies.replay
        deque(islice(self._replies.steps(), self._replay.watch.length), maxlen=0)

    def __contains__(self, request: Generate) -> bool:
        return request in self._rows

    def geometry(self, request: Generate) -> Geometry:
        return np.asarray(self._replay.geometry[self._rows[request]])

    def written(self, request: Generate) -> Tokens:
        return tuple(self._replies.tokens[self._rows[request]])

    def advance(
        self, requests: Sequence[Generate], is_hopeless: Callable[[str], bool]
    ) -> dict[Generate, Tokens]:
        if not self._can_wait:
            return self._written_again(requests)
        replies, rows = self._replies, np.array(sorted(map(self._rows.__getitem__, requests)))
        while not replies.is_finished[rows].any():
            replies.step(rows)
            # A clean reply, which is not watched, is always wanted whole.
            for row in rows[rows < len(self._replay.geometry)].tolist():
                if len(replies.tokens[row]) % _TOKENS_BETWEEN_CHECKS == 0 and not replies.is_finished[row]:
                    reader = replies.readers[row]
                    replies.is_finished[row] = is_hopeless(reader.reply().answer or "")
        ended = [request for request in requests if replies.is_finished[self._rows[request]]]
        cramped = [request for request in ended if replies.readers[self._rows[request]].needs_room]
        return {request: self.written(request) for request in ended} | self._written_again(cramped)

    def _written_again(self, requests: Sequence[Generate]) -> dict[Generate, Tokens]:
        return dict(zip(requests, self._rerun(requests), strict=True))
