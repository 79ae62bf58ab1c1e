"""Takes a model's reasoning out of its reply."""

import re
from functools import lru_cache

_NAME = r"(?:seed:)?think|thinking|thought|reasoning"
_TAG = re.compile(
    rf"<(/?)(?:{_NAME})>|\[(/?)think\]|◁(/?)think▷|<\|(?:begin|start|(end))_(?:of_thought|thinking)\|>",
    re.IGNORECASE,
)
_LONGEST_TAG = 24


def without_reasoning(prompt: str, reply: str) -> str | None:
    """None if the reply ends inside a block, since the model has not answered yet."""
    inside = _ends_with_opening_tag(prompt.rstrip()[-_LONGEST_TAG:])
    if not _may_hold_tag(reply):
        return None if inside else reply
    kept: list[str] = []
    start = 0
    for tag in _TAG.finditer(reply):
        if not inside and _closes(tag):
            kept.clear()  # The block was opened before the reply, in a way that we were not shown.
        elif not inside:
            kept.append(reply[start : tag.start()])
        inside, start = not _closes(tag), tag.end()
    return None if inside else "".join([*kept, reply[start:]])


def _may_hold_tag(text: str) -> bool:
    """Many times quicker than searching for one."""
    return "<" in text or "[" in text or "◁" in text


def _closes(tag: re.Match[str]) -> bool:
    return any(tag.groups())


@lru_cache(maxsize=256)  # With a chat template, every prompt ends alike.
def _ends_with_opening_tag(end: str) -> bool:
    return any(tag.end() == len(end) and not _closes(tag) for tag in _TAG.finditer(end))
