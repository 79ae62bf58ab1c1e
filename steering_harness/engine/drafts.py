"""The first few tokens of many replies, of which only some are then finished."""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from steering_harness.engine.batch import Batch
from steering_harness.engine.replies import Replies
from steering_harness.engine.requests import Generate, Geometry, Tokens
from steering_harness.engine.text import TextCodec

Rerun = Callable[[Sequence[Generate]], list[Tokens]]

_TOKENS_BETWEEN_CHECKS = 8


class Drafts:
    """With `rerun`, for a batch whose rows cannot wait, a reply is finished by writing it again."""

    def __init__(
        self, batch: Batch, requests: Sequence[Generate], codec: TextCodec, rerun: Rerun | None
    ) -> None:
        self._rows = {request: row for row, request in enumerate(requests)}
        self._replies, self._codec, self._rerun = Replies(batch, requests, codec), codec, rerun
        assert self._replies.replay is not None
        self._replay = self._replies.replay
        deque(self._replies.write(np.arange(len(requests)), pause_at=self._replay.watch.length), maxlen=0)

    def __contains__(self, request: Generate) -> bool:
        return request in self._rows

    def geometry(self, request: Generate) -> Geometry:
        return np.asarray(self._replay.geometry[self._rows[request]])

    def written(self, request: Generate) -> Tokens:
        return tuple(self._replies.tokens[self._rows[request]])

    def finish(self, requests: Sequence[Generate], is_hopeless: Callable[[str], bool]) -> list[Tokens]:
        """Each goes on from where it stopped, with the keys and values that it had, until it is hopeless."""
        if self._rerun:
            return self._rerun(requests)
        replies = self._replies
        for rows in replies.write(np.array(sorted(map(self._rows.__getitem__, requests)))):
            for row in rows.tolist() if len(replies.tokens[rows[0]]) % _TOKENS_BETWEEN_CHECKS == 0 else ():
                # A clean reply, which is not watched, is always wanted whole.
                if row < len(self._replay.geometry) and not replies.is_finished[row]:
                    replies.is_finished[row] = is_hopeless(self._codec.reply(replies.tokens[row], ()))
        return [self.written(request) for request in requests]
