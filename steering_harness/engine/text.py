"""Between text and tokens: exactly one BOS, the prompt's boundary, and the markers of thinking."""

from collections.abc import Collection, Sequence
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from steering_harness.base.errors import InputError
from steering_harness.base.hashing import digest
from steering_harness.engine.chat import ChatTemplate
from steering_harness.engine.markers import KNOWN_MARKERS, Markers
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Tokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

MOST_SEPARATORS = 4
"""How many tokens of white space may follow a thinking block before they count as the answer's."""


class EndingMarker(NamedTuple):
    """A marker that a reply's last token completes."""

    markers: Markers
    closes: bool
    text: str
    rest: str = ""
    """Of that token, after the marker."""


class TextCodec:
    def __init__(
        self, tokenizer: "PreTrainedTokenizerBase", end_tokens: Collection[int], args: ModelArgs | None = None
    ) -> None:
        args = args or ModelArgs()
        self.tokenizer, self.template_date = tokenizer, args.template_date
        self.end_tokens = frozenset({*end_tokens, tokenizer.eos_token_id} - {None})
        self.template = ChatTemplate(tokenizer, args)
        self._encode = lru_cache(maxsize=1024)(self._encode_uncached)
        self._is_shown, self._piece = (
            cache(self._is_shown_uncached),
            cache(lambda token: self.decode([token])),
        )
        self._may_end_marker = cache(self._may_end_marker_uncached)
        self._start = self._usual_start()
        if args.add_bos_token is not None:
            self._start = (self.prefix_token,) if args.add_bos_token else ()
        if isinstance(named := args.think_end_token, int) and named >= len(tokenizer):
            raise InputError(f"think_end_token: the tokenizer has no token {named}")

    @property
    def prefix_token(self) -> int:
        """What a text with no context is conditioned on."""
        for token in self.tokenizer.bos_token_id, self.tokenizer.eos_token_id:
            if token is not None:
                return int(token)
        raise InputError("the tokenizer has no BOS or EOS token with which to start an empty prompt")

    @cached_property
    def end_of_reply(self) -> int:
        """The end token with which the chat template closes a reply, or else the tokenizer's."""
        for token in *self._encode(self.template.after_reply), self.tokenizer.eos_token_id:
            if token in self.end_tokens:
                return int(token)
        raise InputError("the tokenizer has no end token with which to close a reply")

    @cached_property
    def digest(self) -> str:
        """Covers what decides where a reply ends."""
        return digest(sorted(self.end_tokens), self.tokenizer.get_vocab(), repr(self.markers))

    @property
    def markers(self) -> Markers | None:
        return self.template.markers

    def prompt(self, text: str, is_chat: bool) -> Tokens:
        """A chat template writes its own special tokens; plain text gets the tokenizer's usual start."""
        tokens = self._encode(text)
        if not is_chat and tokens[: len(self._start)] != self._start:
            tokens = self._start + tokens
        return tokens or (self.prefix_token,)

    def as_asked(
        self, text: str, is_chat: bool, thinking: bool | None = None, at_answer: bool = False
    ) -> str:
        """One text as the model reads it, which in a chat is the user's turn."""
        return (
            self.template.render([{"role": "user", "content": text}], thinking, at_answer)
            if is_chat
            else text
        )

    def question(self, text: str, is_chat: bool) -> Tokens:
        return self.prompt(self.as_asked(text, is_chat), is_chat)

    def continuation(self, prompt: str, text: str) -> Tokens:
        """The tokens of `text` after `prompt`, whose own tokens stay those that generation would see."""
        # Where the two would merge, a line break stands in: alone, SentencePiece would prepend a space.
        for before in prompt, "\n":
            head, whole = self._encode(before), self._encode(before + text)
            if whole[: len(head)] == head:
                return whole[len(head) :]
        return self._encode(text)

    def lm_eval_pair(self, prompt: str, text: str) -> tuple[Tokens, Tokens]:
        """Plain text split as lm-eval splits it: the prompt's trailing whitespace is scored too."""
        if not prompt.rstrip():
            return self.prompt("", False), self._encode(prompt + text)
        head = self.prompt(prompt.rstrip(), False)
        # lm-eval scores nothing, and so gives certainty, where the two merge into as few tokens.
        rest = self.prompt(prompt + text, False)[len(head) :]
        return head, rest or self.continuation(prompt, text)

    def uses_chat(self, prompt_format: str) -> bool:
        return prompt_format == "chat" or (prompt_format == "auto" and bool(self.tokenizer.chat_template))

    def ending_marker(self, reply: list[int], is_thinking: bool) -> EndingMarker | None:
        """Where a model has tokens for its markers, the same text in other tokens is no marker."""
        if not self._may_end_marker(reply[-1]):
            return None
        for tokens, found in self._marker_tokens:
            if tuple(reply[-len(tokens) :]) == tokens and (found.closes or not is_thinking):
                return found
        if not self._marker_tokens:
            pattern = self.template.pattern
            # With the two characters before a marker, which tell whether it is only spoken of.
            text = self.decode(reply[-pattern.longest_bytes - 2 :])
            for each in pattern.all_in(text):
                rest = text[each.end :]
                if len(rest) < len(self._piece(reply[-1])) and pattern.counts(each, text, is_thinking):
                    return EndingMarker(each.markers, each.closes, text[each.start : each.end], rest)
        return None

    def may_start_marker(self, reply: Sequence[int]) -> bool:
        """Whether all of a reply is white space, and perhaps the first part of a marker."""
        markers, text = self.markers, self.decode(reply).lstrip()
        if markers is None or len(reply) > self.block_overhead:
            return False
        is_spelt_out = not self._marker_tokens
        return not text or (
            is_spelt_out and any(m.startswith(text) for m in (markers.opener, markers.closer))
        )

    def closing(self, markers: Markers | None) -> Tokens:
        """What is written for the model to end its thinking."""
        return self.continuation("\n.", (markers or KNOWN_MARKERS[0]).closing)

    @cached_property
    def block_overhead(self) -> int:
        """The most tokens that a thinking block takes beside the thinking itself."""
        candidates = [self.markers] if self.markers else KNOWN_MARKERS
        return MOST_SEPARATORS + max(
            self.count(each.opening) + len(self.closing(each)) for each in candidates
        )

    def count(self, text: str) -> int:
        return len(self._encode(text))

    def is_blank(self, token: int) -> bool:
        return not self._piece(token).strip()

    def shown(self, tokens: Sequence[int]) -> str:
        """Special tokens are hidden, except those that mark thinking."""
        return self.decode([token for token in tokens if self._is_shown(token)])

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False) -> str:
        return str(
            self.tokenizer.decode(
                list(tokens), skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False
            )
        )

    def _encode_uncached(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _is_shown_uncached(self, token: int) -> bool:
        if self._piece(token) == self.decode([token], skip_special_tokens=True):
            return True
        return self.markers is not None and token in self._encode(self.markers.opening + self.markers.closing)

    @cached_property
    def _marker_tokens(self) -> list[tuple[Tokens, EndingMarker]]:
        """Empty unless the markers are made of added tokens."""
        if (markers := self.markers) is None:
            return []
        both = EndingMarker(markers, True, markers.closer), EndingMarker(markers, False, markers.opener)
        own = [(self.continuation("\n.", found.text), found) for found in both if found.text]
        added = set(self.tokenizer.get_added_vocab().values())
        return own if all(tokens[0] in added for tokens, _ in own) else []

    def _may_end_marker_uncached(self, token: int) -> bool:
        if self._marker_tokens:
            return any(token == tokens[-1] for tokens, _ in self._marker_tokens)
        # Part of a character decodes as U+FFFD.
        return not {*self.template.pattern.last_characters, "\ufffd"}.isdisjoint(self._piece(token))

    def _usual_start(self) -> Tokens:
        """The special tokens that the tokenizer puts before a text. Any that it puts after are unwanted."""
        bare, dressed = self._encode("a"), self.tokenizer.encode("a")
        return tuple(dressed[: dressed.index(bare[0])]) if bare else ()
