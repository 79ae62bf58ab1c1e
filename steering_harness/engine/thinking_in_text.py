"""Takes the thinking out of a reply whose tokens are not at hand, such as one from an API or a file."""

from functools import lru_cache

from steering_harness.engine.markers import ANY_MARKER

_PROMPT_END = 32


def without_reasoning(prompt: str, reply: str) -> str | None:
    """None if the reply ends inside a block, since the model has not answered yet."""
    is_thinking = _opens_a_block(prompt.rstrip()[-_PROMPT_END:])
    answer, start = "", 0
    ends: tuple[str, ...] = ()
    for found in ANY_MARKER.all_in(reply):
        is_stray = found.closes and not is_thinking
        if ANY_MARKER.counts(found, reply, is_thinking) and not (is_stray and start):
            if not is_thinking:
                # A block that was never opened holds all that came before.
                answer = "" if is_stray else answer + reply[start : found.start]
            is_thinking, start, ends = not found.closes, found.end, found.markers.answer_ends
    if is_thinking:
        return None
    rest = reply[start:]
    for marker in ends:
        rest = rest.partition(marker)[0]
    return (answer + rest).lstrip() if start else reply


@lru_cache(maxsize=256)  # With a chat template, every prompt ends alike.
def _opens_a_block(end: str) -> bool:
    return any(found.end == len(end) and not found.closes for found in ANY_MARKER.all_in(end))
