"""Follows a reply token by token: which part is thinking, which is the answer, and where it ends."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from steering_harness.engine.requests import NON_FINITE, Generate, Phase
from steering_harness.engine.text import MOST_SEPARATORS, EndingMarker, TextCodec

StopReason = Literal["end_token", "stop_string", "length", "not_finite"]


@dataclass(frozen=True, slots=True)
class Reply:
    response: str
    """All of it, with the markers of its thinking, and without its end token or stop string."""
    answer: str | None
    """None if it ended inside its thinking."""
    stop_reason: StopReason
    thinking_cut: bool


def read_reply(tokens: Sequence[int], request: Generate, codec: TextCodec) -> Reply:
    reader = ReplyReader(request, codec)
    for token in tokens[:-1]:
        reader.follow(token)
    reader.add(tokens[-1])
    return reader.reply()


class ReplyReader:
    """The decoding loop and `read_reply` both use it, so they cannot disagree."""

    def __init__(self, request: Generate, codec: TextCodec) -> None:
        self._request, self._codec = request, codec
        thinking = request.thinking
        self._markers = codec.markers
        self._stops = [*filter(None, request.until), *(self._markers.answer_ends if self._markers else ())]
        self.tokens: list[int] = []
        self.phase = thinking.phase if thinking else Phase.ANSWER
        self.stop_reason: StopReason | None = None
        self.forced: deque[int] = deque()
        """The tokens that the model is given next, whatever it would choose."""
        self._is_cut = False
        self._answered = self._separators = 0
        self._thinking_left = thinking.limit if thinking else 0
        # The answer is what stood before any block, the rest of the closer's token, and tokens from here.
        self._earlier, self._rest, self._start = "", "", 0
        self._follows_thinking = self.phase is Phase.CLOSED
        self._is_closed_for_good = self.phase is Phase.CLOSED
        self._cut_if_due()

    @property
    def needs_room(self) -> bool:
        """Whether it has begun to think, or may be about to, in a row that was sized for an answer alone."""
        if not self._request.could_have_more_room or self.stop_reason:
            return False
        is_full = self.phase is Phase.UNDECIDED and len(self.tokens) >= self._request.max_new_tokens
        return is_full or len(self.tokens) > self._answered

    def add(self, token: int) -> None:
        if token == NON_FINITE or token in self._codec.end_tokens:
            self.tokens.append(token)
            self.stop_reason = "not_finite" if token == NON_FINITE else "end_token"
            return
        was_undecided = self.phase is Phase.UNDECIDED
        self.follow(token)
        if self._stops and self.phase is Phase.ANSWER and self._has_stop_string(was_undecided):
            self.stop_reason = "stop_string"
        elif self._is_at_its_length():
            self.stop_reason = "length"

    def follow(self, token: int) -> None:
        """Take a token that is known not to end the reply."""
        self.tokens.append(token)
        is_forced = bool(self.forced)
        if is_forced:
            self.forced.popleft()
        phase, is_thinking = self.phase, self.phase is Phase.THINKING
        found = self._request.thinking and self._codec.ending_marker(self.tokens, is_thinking)
        if found and (is_thinking or not (found.closes and self._is_closed_for_good)):
            self._pass(found)
            # A model that was cut short may go on thinking, and close the block again.
            self._is_closed_for_good = found.closes and not is_forced
        elif phase is Phase.ANSWER:
            self._answered += 1
        elif is_thinking:
            self._thinking_left -= 1
            self._cut_if_due()
        elif phase is Phase.CLOSED and self._separators < MOST_SEPARATORS and self._codec.is_blank(token):
            self._separators += 1
        else:
            self._answered += 1
            if phase is Phase.CLOSED or not self._codec.may_start_marker(self.tokens):
                self.phase = Phase.ANSWER

    def reply(self) -> Reply:
        tokens = self.tokens[:-1] if self.stop_reason in ("end_token", "not_finite") else self.tokens
        reason = self.stop_reason or "length"
        if not self._start and self._answered > self._request.max_new_tokens:
            # These were written only to see whether a block would open.
            tokens = tokens[: self._request.max_new_tokens]
            reason = reason if reason == "not_finite" else "length"
        response = self._codec.shown(tokens)
        if self.phase is Phase.THINKING:
            return Reply(response, None, reason, self._is_cut)
        text = self._since_thinking(self._codec.shown(tokens[self._start :]) if self._start else response)
        end = min((text.find(stop) for stop in self._stops if stop in text), default=len(text))
        return Reply(response.removesuffix(text[end:]), self._earlier + text[:end], reason, self._is_cut)

    def _is_at_its_length(self) -> bool:
        if self.phase is not Phase.UNDECIDED and self._answered >= self._request.max_new_tokens:
            return True
        return len(self.tokens) == self._request.most_tokens and not self.needs_room

    def _since_thinking(self, text: str) -> str:
        """The white space after a block belongs to it, so no stop string is found there."""
        text = self._rest + text
        return text.lstrip() if self._follows_thinking and not self._earlier else text

    def _has_stop_string(self, anywhere: bool) -> bool:
        """White space before a block belongs to it too, so it is looked at only once no block has come."""
        decode, tokens = self._codec.decode, self.tokens
        tail = "" if anywhere else decode(tokens[-max(len(stop.encode()) for stop in self._stops) - 1 :])
        return any(
            (anywhere or stop in tail) and stop in self._since_thinking(decode(tokens[self._start :]))
            for stop in self._stops
        )

    def _pass(self, found: EndingMarker) -> None:
        if not found.closes:
            text = self._since_thinking(self._codec.shown(self.tokens[self._start :]))
            self._earlier = (self._earlier + text.rpartition(found.text)[0]).lstrip()
            self._answered = (
                max(0, self._answered + 1 - self._codec.count(found.text)) if self._earlier else 0
            )
            # The rest of a header, such as a channel's name, is not yet thinking.
            self._thinking_left += self._codec.count(found.markers.opening) - self._codec.count(found.text)
        elif self.phase is not Phase.THINKING:
            # A block that was never opened holds all that came before.
            self._thinking_left -= self._answered
            self._earlier, self._answered = "", 0
        self._markers, self._rest, self._start = found.markers, found.rest, len(self.tokens)
        self._follows_thinking, self._separators = True, 0
        self._stops += [end for end in found.markers.answer_ends if end not in self._stops]
        if found.closes:
            self.phase = Phase.ANSWER if found.rest.strip() else Phase.CLOSED
        else:
            self.phase = Phase.THINKING
            self._cut_if_due()

    def _cut_if_due(self) -> None:
        if self.phase is Phase.THINKING and self._thinking_left <= 0 and not self.forced:
            closing = self._codec.closing(self._markers)
            # The model may be part of the way through closing the block itself.
            done = next(
                n for n in reversed(range(len(closing))) if not n or tuple(self.tokens[-n:]) == closing[:n]
            )
            self.forced.extend(closing[done:])
            self._is_cut = True
