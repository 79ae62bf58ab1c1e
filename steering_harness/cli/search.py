"""`steer-eval search`."""

from typing import Any

from steering_harness.base.errors import RunFailed
from steering_harness.predictor.search_results import SearchResult
from steering_harness.reports.terminal import printable
from steering_harness.results.axes import axis_text
from steering_harness.search import search

_ENDINGS = {
    "found": "strength {strength}, after {tries}",
    "not_found": "no success in {tries}",
    "already_present": "the unsteered reply already shows the concept",
}


def main(**options: Any) -> None:
    found = [SearchResult.model_validate(row) for row in search(**options)]
    for row in found:
        tries = f"{len(row.tries)} {'try' if len(row.tries) == 1 else 'tries'}"
        ending = _ENDINGS[row.status].format(strength=axis_text(row.strength), tries=tries)
        subject = f"document {row.doc_id}" if row.sensitive else row.prompt
        print(printable(f"{subject} [{row.concept}]: {ending}" if row.concept else f"{subject}: {ending}"))
        if row.reply is not None and not row.sensitive:
            print("".join(f"    {printable(line)}\n" for line in row.reply.splitlines()))
    print(f"Found a strength for {sum(row.status == 'found' for row in found)} of {len(found)} prompts.")
    tried = [each for row in found for each in row.tries]
    if 2 * sum(each.outcome is None for each in tried) > len(tried):
        raise RunFailed(f"most replies could not be judged, such as: {tried[-1].reason!r:.200}")
