"""Between text and tokens: chat templates, exactly one BOS, the prompt's boundary and stop strings."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from steering_harness.engine.requests import Tokens
from steering_harness.errors import InputError
from steering_harness.hashing import digest

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class TextCodec:
    def __init__(
        self,
        tokenizer: "PreTrainedTokenizerBase",
        end_tokens: Collection[int],
        add_bos_token: bool | None = None,
        template_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.tokenizer = tokenizer
        self.end_tokens = frozenset({*end_tokens, tokenizer.eos_token_id} - {None})
        self._template_options = template_options or {}
        self._encode = lru_cache(maxsize=1024)(self._encode_uncached)
        self._is_shown = cache(self._is_shown_uncached)
        self._start = self._usual_start()
        if add_bos_token is not None:
            self._start = (self.prefix_token,) if add_bos_token else ()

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
        closing: Tokens = ()
        if self.tokenizer.chat_template:
            turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "reply"}]
            text = str(self.tokenizer.apply_chat_template(turns, tokenize=False))
            closing = self._encode(text.rpartition("reply")[2])
        for token in *closing, self.tokenizer.eos_token_id:
            if token in self.end_tokens:
                return int(token)
        raise InputError("the tokenizer has no end token with which to close a reply")

    @cached_property
    def digest(self) -> str:
        """Covers what decides where a reply ends."""
        return digest(sorted(self.end_tokens), self.tokenizer.get_vocab())

    def chat(self, messages: list[dict[str, str]]) -> str:
        """Render a conversation. A last message from the assistant is a reply to be continued."""
        if not self.tokenizer.chat_template:
            raise InputError(
                "the model's tokenizer has no chat template, which prompt_format: chat needs. "
                "Use an instruction-tuned model, or --set prompt_format=plain"
            )
        continues = messages[-1]["role"] == "assistant"
        try:
            text = self.tokenizer.apply_chat_template(
                messages,
                tokenize=False,
                add_generation_prompt=not continues,
                continue_final_message=continues,
                **self._template_options,
            )
        except TemplateError as error:
            raise InputError(f"the model's chat template rejects the prompt: {error}") from error
        return str(text)

    def prompt(self, text: str, is_chat: bool) -> Tokens:
        """A chat template writes its own special tokens; plain text gets the tokenizer's usual start."""
        tokens = self._encode(text)
        if not is_chat and tokens[: len(self._start)] != self._start:
            tokens = self._start + tokens
        return tokens or (self.prefix_token,)

    def as_asked(self, text: str, is_chat: bool) -> str:
        """One text as the model reads it, which in a chat is the user's turn."""
        return self.chat([{"role": "user", "content": text}]) if is_chat else text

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

    def ends(self, reply: Sequence[int], until: Sequence[str]) -> bool:
        """Whether a reply that had not ended before its last token has ended now."""
        if reply[-1] in self.end_tokens:
            return True
        if not until:
            return False
        tail = self.decode(reply[-max(len(stop.encode()) for stop in until) - 1 :])
        return any(stop and stop in tail and stop in self.decode(reply) for stop in until)

    def reply(self, tokens: Sequence[int], until: Sequence[str]) -> str:
        """The text of a reply, without its end token or stop string."""
        tokens = tokens[:-1] if tokens[-1] in self.end_tokens else tokens
        text = self.decode([token for token in tokens if self._is_shown(token)])
        return text[: min((text.find(stop) for stop in until if stop and stop in text), default=None)]

    def decode(self, tokens: Sequence[int], skip_special_tokens: bool = False) -> str:
        return str(
            self.tokenizer.decode(
                list(tokens), skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False
            )
        )

    def _encode_uncached(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _is_shown_uncached(self, token: int) -> bool:
        """Special tokens are hidden, except those by which a judge tells reasoning from the answer."""
        text = self.decode([token])
        is_special = text != self.decode([token], skip_special_tokens=True)
        return not is_special or any(word in text.lower() for word in ("think", "thought", "reasoning"))

    def _usual_start(self) -> Tokens:
        """The special tokens that the tokenizer puts before a text. Any that it puts after are unwanted."""
        bare, dressed = self._encode("a"), self.tokenizer.encode("a")
        return tuple(dressed[: dressed.index(bare[0])]) if bare else ()
