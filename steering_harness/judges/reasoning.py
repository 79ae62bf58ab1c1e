"""Takes the thinking out of a reply whose tokens are not at hand, such as one from an API or a file."""

from steering_harness.engine.markers import ANY_MARKER

_PROMPT_END = 32


def without_reasoning(prompt: str, reply: str) -> str | None:
    """None if the reply ends inside a block, since the model has not answered yet."""
    end = prompt.rstrip()[-_PROMPT_END:]
    is_thinking = any(found.end == len(end) and not found.closes for found in ANY_MARKER.all_in(end))
    answer, start = "", 0
    for found in ANY_MARKER.all_in(reply):
        if ANY_MARKER.counts(found, reply, is_thinking):
            if not is_thinking:
                # A block that was never opened holds all that came before.
                answer = "" if found.closes else answer + reply[start : found.start]
            is_thinking, start = not found.closes, found.end
    if is_thinking:
        return None
    return (answer + reply[start:]).lstrip() if start else reply
