"""Free replies of a limited length, from a server whose own limit counts reasoning too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from steering_harness.engine.thinking_in_text import without_reasoning
from steering_harness.judges.llm.completion import Completion, Failure, Result

if TYPE_CHECKING:
    from steering_harness.engine.text import TextCodec

ROOM_FOR_REASONING = 2_048, 32_768
"""Tried in turn, since a server with a short context refuses the larger."""


class Prompt(NamedTuple):
    message: str
    max_gen_toks: int


class Reply(NamedTuple):
    answer: str
    may_be_too_long: bool
    """False if the server has kept the answer itself within the limit."""

    def within(self, max_gen_toks: int, codec: "TextCodec") -> str:
        """The server's tokenizer is not known, so another's stands in."""
        if not self.may_be_too_long or len(tokens := codec.continuation("\n", self.answer)) <= max_gen_toks:
            return self.answer
        # The last token may be only part of a character.
        return codec.decode(tokens[:max_gen_toks]).rstrip("\N{REPLACEMENT CHARACTER}")


Ask = Callable[[Mapping[Prompt, int]], Iterator[tuple[Prompt, Result]]]
"""Sends each prompt with a limit on all the tokens of its completion."""


def limited_replies(
    prompts: Sequence[Prompt], ask: Ask, most_tokens: int | None
) -> Iterator[tuple[Prompt, Reply | Failure]]:
    """Each is asked for at its own limit, and again with more room if reasoning used that up."""
    limits = {prompt: _limits(prompt.max_gen_toks, most_tokens) for prompt in prompts}
    while limits:
        for prompt, result in ask({prompt: own[0] for prompt, own in limits.items()}):
            limit, *larger = limits.pop(prompt)
            reply = result if isinstance(result, Failure) else _reply(result, prompt, limit)
            if reply is None and larger:
                limits[prompt] = larger
            else:
                remedy = "lower reasoning_effort, or raise max_completion_tokens"
                yield prompt, reply or Failure(f"reasoning used up the limit of {limit} tokens: {remedy}")


def _limits(max_gen_toks: int, most_tokens: int | None) -> list[int]:
    if most_tokens is None:
        return [max_gen_toks + room for room in (0, *ROOM_FOR_REASONING)]
    return [max_gen_toks, most_tokens] if max_gen_toks < most_tokens else [most_tokens]


def _reply(completion: Completion, prompt: Prompt, limit: int) -> Reply | None:
    """None if reasoning has left too little room for the answer."""
    answer = without_reasoning("", completion.content)
    has_reasoned = completion.has_separate_reasoning or answer != completion.content or not answer
    answer = (answer or "").lstrip() if has_reasoned else completion.content
    # JSON can carry half of a surrogate pair, which no tokenizer reads.
    answer = answer.encode(errors="replace").decode()
    answer_tokens = completion.tokens.get("completion_tokens", 0) - completion.tokens.get(
        "reasoning_tokens", 0
    )
    # Where reasoning is not counted apart, words are the one sure measure: each is a token or more.
    at_least = answer_tokens if "reasoning_tokens" in completion.tokens else len(answer.split())
    if has_reasoned and completion.finish_reason == "length" and at_least < prompt.max_gen_toks:
        return None
    return Reply(answer, (answer_tokens or limit) > prompt.max_gen_toks)
