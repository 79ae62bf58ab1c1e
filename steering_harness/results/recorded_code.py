"""Finds a user's code in a run's settings, where it stands as a name and a hash."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_RECORDED = re.compile(r"(?:!function )?(\S+) \(([0-9a-f]{32,})\)")


class RecordedCode(NamedTuple):
    name: str
    """As an axis shows it, which is the same for every edit."""
    hash: str


def recorded_code(settings: Any) -> Iterator[RecordedCode]:
    """At any depth."""
    if isinstance(settings, Mapping | list):
        for each in settings.values() if isinstance(settings, Mapping) else settings:
            yield from recorded_code(each)
    elif isinstance(settings, str) and (found := _RECORDED.fullmatch(settings)):
        yield RecordedCode(*found.groups())
