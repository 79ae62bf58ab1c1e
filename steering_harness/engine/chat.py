"""Renders conversations with a model's chat template: on a fixed date, and with thinking on or off."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from steering_harness.base.errors import InputError
from steering_harness.engine.markers import ANY_MARKER, MarkerPattern, Markers, markers_of, markers_shown
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Phase

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Messages = Sequence[Mapping[str, str]]

_SWITCHES = "enable_thinking", "thinking", "reasoning"
"""The names under which templates take true or false."""
_EFFORTS = {True: "high", False: "none"}
"""Mistral's templates take these as `reasoning_effort` instead."""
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
        self._before_answer = cache(partial(self._turn_start, _ANSWER))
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
            if at_answer and thinking is None and self._switch:
                thinking = False
            text = self._applied(messages, thinking, add_generation_prompt=True)
        except TemplateError as error:
            raise InputError(f"the model's chat template rejects the prompt: {error}") from error
        if at_answer or thinking is False:
            return self._closed(text, thinking, at_answer)
        # Earlier answers are shown without thinking, and a model that is left to choose copies them.
        has_examples = any(message["role"] == "assistant" for message in messages)
        if thinking and has_examples and self.markers and self.phase_after(text) is Phase.UNDECIDED:
            return text + self.markers.opening
        return text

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
        return Phase.THINKING if header and not markers.opener else Phase.UNDECIDED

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
        if markers is None:
            return self._markers_in_a_turn()
        if markers.closing != markers.closer or markers.opening != markers.opener:
            return markers
        # Tags stand among line breaks, as the template shows where it writes a block.
        opener, closer = re.escape(markers.opener), re.escape(markers.closer)
        turns = self._probe([_QUESTION], False), self._probe([_QUESTION, _ANSWER], None)
        shown = "|".join(text.rpartition(_QUESTION["content"])[2] for text in turns)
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
        if markers is None:
            return self._applied(messages, thinking, continue_final_message=True)
        if not (markers.opener and prefix.lstrip().startswith(markers.opener)):
            return self.render(earlier, thinking, at_answer=True) + prefix
        asked = self._applied(earlier, thinking, add_generation_prompt=True)
        before, header, turn = asked.rpartition(self._header or earlier[-1]["content"])
        return before + header + self._before_any_marker(turn) + prefix

    def _closed(self, text: str, thinking: bool | None, at_answer: bool) -> str:
        markers, phase = self.markers, self.phase_after(text)
        if markers is None or phase is Phase.ANSWER:
            return text
        if phase is Phase.THINKING:
            return text + markers.closing
        own = self._before_answer(thinking)
        if phase is Phase.CLOSED:
            return text + own * (at_answer and own.isspace())
        if own.strip() or markers.are_channels:
            return text + (own if own.strip() else markers.closer)
        # Nothing is added where the switch has done its work, or nothing says that the model thinks.
        if thinking is None or (thinking is False and self._is_off_without_a_block):
            return text
        return text + markers.opening + markers.closing

    def _turn_start(self, turn: Mapping[str, str], thinking: bool | None) -> str:
        """What the template writes between its prompt and the answer of a finished turn."""
        asked, finished = self._probe([_QUESTION], thinking), self._probe([_QUESTION, turn], thinking)
        is_continued = asked and finished.startswith(asked)
        return finished.removeprefix(asked).rpartition(turn["content"])[0] if is_continued else ""

    def _markers_in_a_turn(self) -> Markers | None:
        """For a format that is neither declared nor known, but that the template can write."""
        if not re.search("reasoning|thinking", self._source):
            return None
        start = self._turn_start({**_ANSWER, "reasoning_content": "THOUGHT"}, None)
        opening, _, closing = start.partition("THOUGHT")
        return markers_shown(opening, closing, self._before_answer(None), self.after_reply)

    def _before_any_marker(self, text: str) -> str:
        return text[: next((found.start for found in self.pattern.all_in(text)), None)]

    @cached_property
    def _switch(self) -> tuple[str, Mapping[bool, bool | str]] | None:
        """The variable that turns thinking on and off, and its two values."""
        candidates: list[tuple[str, Mapping[bool, bool | str]]] = [
            (name, {True: True, False: False}) for name in _SWITCHES if name in self._source
        ]
        if re.search("['\"]none['\"]", self._source) and "reasoning_effort" not in self._variables:
            candidates.append(("reasoning_effort", _EFFORTS))
        for name, values in candidates:
            prompts = {self._probe([_QUESTION], None, **{name: value}) for value in values.values()}
            if len(prompts - {""}) > 1:
                return name, values
        return None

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
        return self._before_any_marker(header).strip()

    def _probe(self, messages: Messages, thinking: bool | None, /, **options: Any) -> str:
        """How the template writes a short conversation, or nothing if it will not."""
        options = {"add_generation_prompt": messages[-1]["role"] == "user", **options}
        try:
            return self._applied(messages, thinking, **options) if self._source else ""
        # A template is code, and one that works on real prompts may still fail on these in any way.
        except Exception:
            return ""

    def _applied(self, messages: Messages, thinking: bool | None, /, **options: Any) -> str:
        switch: dict[str, Any] = {}
        if thinking is not None and self._switch:
            name, values = self._switch
            switch[name] = values[thinking]
        turns = [dict(message) for message in messages]
        return str(
            self._tokenizer.apply_chat_template(turns, tokenize=False, **self._variables | switch | options)
        )
