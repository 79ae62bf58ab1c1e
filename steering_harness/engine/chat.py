"""Renders conversations with a model's chat template: on a fixed date, and with thinking on or off."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from steering_harness.engine.markers import ANY_MARKER, MarkerPattern, Markers, markers_of
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Phase
from steering_harness.errors import InputError

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Messages = Sequence[Mapping[str, str]]

_SWITCHES = "enable_thinking", "thinking", "reasoning"
"""The names under which templates take their switch."""
_QUESTION, _ANSWER = {"role": "user", "content": "QUESTION"}, {"role": "assistant", "content": "ANSWER"}
_PROMPT_END = 64

# transformers gives templates the clock and passes them no function of ours, so a macro takes its name.
_FIXED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code, text in date_codes.items() %}{% set date.text = date.text.replace(code, text) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)


def _date_codes(date: str) -> dict[str, str]:
    midnight = datetime.fromisoformat(date).replace(tzinfo=UTC)
    codes = {f"%{letter}": midnight.strftime(f"%{letter}") for letter in "aAbBcdDefFGhHIjmMpRSTuUVwWxXyYzZ"}
    return codes | {f"%-{letter}": str(int(codes[f"%{letter}"])) for letter in "dHIjmMS"}


class ChatTemplate:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase", args: ModelArgs) -> None:
        self._tokenizer, self._args = tokenizer, args
        self._source = str(tokenizer.chat_template or "")
        self._variables = args.template_variables
        if "strftime_now" in self._source:
            dated = _FIXED_CLOCK + tokenizer.get_chat_template()
            self._variables |= {"chat_template": dated, "date_codes": _date_codes(args.template_date)}

    def render(self, messages: Messages, thinking: bool | None = None, at_answer: bool = False) -> str:
        """The prompt for the model's next turn. With `at_answer`, it ends where the answer would start.

        A last message from the assistant starts the answer, unless it opens the thinking itself.
        """
        if not self._source:
            raise InputError(
                "the model's tokenizer has no chat template, which prompt_format: chat needs. "
                "Use an instruction-tuned model, or --set prompt_format=plain"
            )
        thinking = self.wanted(thinking)
        try:
            if messages[-1]["role"] == "assistant":
                return self._with_prefix(messages, thinking)
            if at_answer and thinking is None and self._knows_thinking:
                thinking = False
            text = self._applied(messages, thinking, add_generation_prompt=True)
        except TemplateError as error:
            raise InputError(f"the model's chat template rejects the prompt: {error}") from error
        return self._closed(text, thinking) if at_answer or thinking is False else text

    def wanted(self, thinking: bool | None) -> bool | None:
        """What a task asks for, unless the model's arguments overrule it."""
        given = self._args.template_variables
        return next((given[name] for name in _SWITCHES if isinstance(given.get(name), bool)), thinking)

    def phase_after(self, prompt: str) -> Phase:
        """Markers count only in the model's own turn: a user's text may speak of them too."""
        _, header, turn = prompt.rpartition(self._header) if self._header else ("", "", "")
        turn = (turn if header else prompt[-_PROMPT_END:]).rstrip()
        markers = self.markers
        found = list(self.pattern.all_in(turn))
        if found and (header or found[-1].end == len(turn)):
            if not found[-1].closes:
                return Phase.THINKING
            return Phase.CLOSED if found[-1].end == len(turn) else Phase.ANSWER
        if markers is None or (header and turn):
            return Phase.ANSWER
        return Phase.UNDECIDED if markers.opener else Phase.THINKING

    def expects_thinking(self, thinking: bool | None) -> bool:
        """Whether a model whose prompt leaves it open is likely to think."""
        if self.markers and self.markers.are_channels:
            return True
        wanted = self.wanted(thinking)
        return self._is_on_by_default if wanted is None else wanted

    @cached_property
    def markers(self) -> Markers | None:
        """None for a model that shows no sign of thinking."""
        named = self._args.think_end_token
        closer = str(self._tokenizer.decode([named])) if isinstance(named, int) else named
        declared = getattr(self._tokenizer, "response_template", None)
        markers = markers_of(declared, self._tokenizer.get_added_vocab(), self._source, closer)
        if markers is None or markers.closing != markers.closer or markers.opening != markers.opener:
            return markers
        # Tags stand among line breaks, as the template shows where it writes a block.
        opener, closer = re.escape(markers.opener), re.escape(markers.closer)
        shown = "|".join([self._probe([_QUESTION], False), self._probe([_QUESTION, _ANSWER], None)])
        if empty := re.search(rf"({opener}\n?)(\s*{closer}\s*)", shown):
            return replace(markers, opening=empty[1], closing=empty[2])
        if markers.opener and self._probe([_QUESTION], None).endswith(f"{markers.opener}\n"):
            return replace(markers, opening=f"{markers.opener}\n", closing=f"\n{markers.closer}\n\n")
        return markers

    @cached_property
    def pattern(self) -> MarkerPattern:
        return MarkerPattern([self.markers]) if self.markers else ANY_MARKER

    @cached_property
    def after_reply(self) -> str:
        """What the template writes after the model's answer."""
        return self._probe([_QUESTION, _ANSWER], None).rpartition(_ANSWER["content"])[2]

    def _with_prefix(self, messages: Messages, thinking: bool | None) -> str:
        *earlier, last = messages
        prefix, markers = last["content"], self.markers
        if markers and markers.opener and prefix.lstrip().startswith(markers.opener):
            text = self._applied(earlier, thinking, add_generation_prompt=True)
            turn = text.rfind(self._header) + len(self._header)
            return text[: text.find(markers.opener, turn) if markers.opener in text[turn:] else None] + prefix
        if markers and (self._knows_thinking or thinking is False):
            return self.render(earlier, thinking, at_answer=True) + prefix
        return self._applied(messages, thinking, continue_final_message=True)

    def _closed(self, text: str, thinking: bool | None) -> str:
        markers, phase = self.markers, self.phase_after(text)
        if markers is None or phase in (Phase.CLOSED, Phase.ANSWER):
            return text
        if phase is Phase.THINKING:
            return text + markers.closing
        if markers.are_channels:
            return text + markers.closer
        # Nothing is added where the switch has done its work, or nothing says that the model thinks.
        if thinking is None or (thinking is False and self._is_off_without_a_block):
            return text
        return text + markers.opening + markers.closing

    @cached_property
    def _knows_thinking(self) -> bool:
        """Some models that never think have the markers in their vocabulary, but not in their template."""
        markers = self.markers
        if markers is None or self._switch:
            return self._switch is not None
        is_declared = bool(self._args.think_end_token or getattr(self._tokenizer, "response_template", None))
        return is_declared or markers.are_channels or any(self.pattern.all_in(self._source))

    @cached_property
    def _switch(self) -> str | None:
        def makes_a_difference(name: str) -> bool:
            return len({self._probe([_QUESTION], None, **{name: value}) for value in (True, False)}) > 1

        return next((name for name in _SWITCHES if name in self._source and makes_a_difference(name)), None)

    @cached_property
    def _is_on_by_default(self) -> bool:
        return bool(self._switch) and self._probe([_QUESTION], None) == self._probe([_QUESTION], True)

    @cached_property
    def _is_off_without_a_block(self) -> bool:
        return bool(self._switch) and self.phase_after(self._probe([_QUESTION], False)) is Phase.UNDECIDED

    @cached_property
    def _header(self) -> str:
        """What starts the model's turn."""
        asked = self._probe([_QUESTION], None)
        before = self._probe([_QUESTION], None, add_generation_prompt=False)
        header = asked.rpartition(_QUESTION["content"])[2]
        if asked.startswith(before) and asked != before:
            header = asked.removeprefix(before)
        return header[: next((found.start for found in self.pattern.all_in(header)), None)].strip()

    def _probe(self, messages: Messages, thinking: bool | None, /, **options: Any) -> str:
        """How the template writes a short conversation, or nothing if it will not."""
        options = {"add_generation_prompt": messages[-1]["role"] == "user", **options}
        try:
            return self._applied(messages, thinking, **options) if self._source else ""
        except TemplateError:
            return ""

    def _applied(self, messages: Messages, thinking: bool | None, /, **options: Any) -> str:
        switch: dict[str, Any] = {} if thinking is None or self._switch is None else {self._switch: thinking}
        turns = [dict(message) for message in messages]
        return str(
            self._tokenizer.apply_chat_template(turns, tokenize=False, **self._variables | switch | options)
        )
