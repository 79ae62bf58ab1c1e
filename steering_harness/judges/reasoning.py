"""Takes a model's reasoning out of its reply."""

import re

_NAME = r"(?:seed:)?think|thinking|thought|reasoning"
_TAG = re.compile(
    rf"<(/?)(?:{_NAME})>|\[(/?)think\]|◁(/?)think▷|<\|(?:begin|start|(end))_(?:of_thought|thinking)\|>",
    re.IGNORECASE,
)
_LONGEST_TAG = 24


def without_reasoning(prompt: str, reply: str) -> str | None:
    """None if the reply ends inside a block, since the model has not answered yet."""
    inside = _ends_with_opening_tag(prompt)
    kept: list[str] = []
    start = 0
    for tag in _TAG.finditer(reply):
        if not inside and _closes(tag):
            kept.clear()  # The block was opened before the reply, in a way that we were not shown.
        elif not inside:
            kept.append(reply[start : tag.start()])
        inside, start = not _closes(tag), tag.end()
    return None if inside else "".join([*kept, reply[start:]])


def _closes(tag: re.Match[str]) -> bool:
    return any(tag.groups())


def _ends_with_opening_tag(prompt: str) -> bool:
    end = prompt.rstrip()[-_LONGEST_TAG:]
    return any(tag.end() == len(end) and not _closes(tag) for tag in _TAG.finditer(end))
