"""What a live search found, and its file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from steering_harness.base.folders import write_whole
from steering_harness.base.progress import notify
from steering_harness.base.redaction import without_keys
from steering_harness.results.record import Record
from steering_harness.results.store import json_line, timestamp

FORMAT_VERSION = 1


class StrengthTried(Record):
    strength: float
    outcome: str | None
    """Under, success or over. None if the reply could not be judged."""
    reply: str
    reason: str


class SearchResult(Record):
    """For one prompt."""

    doc_id: int
    concept: str | None
    prompt: str
    sensitive: bool
    status: Literal["found", "not_found", "already_present"]
    strength: float | None
    reply: str | None
    clean_reply: str
    decoded_tokens: int
    tries: list[StrengthTried]


def write_search(folder: Path, found: Sequence[SearchResult]) -> None:
    path = folder / f"search_{timestamp()}.json"
    searches = [
        each.changed(tries=[one.changed(reason=without_keys(one.reason)) for one in each.tries]).as_saved()
        for each in found
    ]
    content = json_line({"format_version": FORMAT_VERSION, "searches": searches}, indent=2)
    write_whole(path, [content], is_private=any(each.sensitive for each in found))
    notify(f"Wrote {path}")
