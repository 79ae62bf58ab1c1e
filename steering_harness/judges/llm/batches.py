"""OpenAI's Batch API. The cache remembers each request's job, so a later process collects it unpaid."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

import openai

from steering_harness.cache import Cache
from steering_harness.hashing import digest
from steering_harness.judges.llm.endpoint import Endpoint
from steering_harness.progress import notify

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000
ATTEMPTS = 2

_ROUTE: Final = "/v1/chat/completions"
_ENDED = "completed", "failed", "expired", "cancelled"


class Batches:
    def __init__(self, endpoint: Endpoint, cache: Cache, poll_seconds: float) -> None:
        self._endpoint, self._client = endpoint, endpoint.client
        self._cache, self._poll_seconds = cache, poll_seconds

    def completions(self, bodies: Mapping[str, dict[str, Any]]) -> Iterator[tuple[str, Any]]:
        """Each request's completion, or the error that it ended with after being submitted twice."""
        waiting = {digest("batch", self._endpoint.url, body): name for name, body in bodies.items()}
        errors: dict[str, str] = {}
        try:
            for _ in range(ATTEMPTS):
                for job, ids in self._jobs({id_: bodies[name] for id_, name in waiting.items()}).items():
                    lines, ending = self._collect(job)
                    for id_ in ids:
                        line = lines.get(id_, {})
                        response = line.get("response") or {}
                        if response.get("status_code") == 200:
                            yield waiting.pop(id_), response.get("body")
                        else:
                            errors[id_] = str(line.get("error") or response.get("body") or ending)
                    # Only now, when the caller has stored the verdicts, may the job be forgotten.
                    self._cache.put(dict.fromkeys(ids, b""))
        except openai.OpenAIError as error:
            errors = dict.fromkeys(waiting, f"{error}; a rerun collects any job that was submitted")
        for id_, name in waiting.items():
            yield name, ConnectionError(f"the batch request failed: {errors[id_][:300]}")

    def _jobs(self, bodies: Mapping[str, dict[str, Any]]) -> dict[str, list[str]]:
        """The requests of each job, after submitting those that are in none."""
        jobs = defaultdict(list)
        known = self._cache.get(bodies)
        new = {}
        for id_, body in bodies.items():
            if known.get(id_):
                jobs[known[id_].decode()].append(id_)
            else:
                new[id_] = json.dumps({"custom_id": id_, "method": "POST", "url": _ROUTE, "body": body})
        for lines in _within_limits(new):
            content = "\n".join(lines.values()).encode()
            file = self._client.files.create(file=("requests.jsonl", content), purpose="batch")
            job = self._client.batches.create(input_file_id=file.id, endpoint=_ROUTE, completion_window="24h")
            self._cache.put(dict.fromkeys(lines, job.id.encode()))
            jobs[job.id] = list(lines)
        return jobs

    def _collect(self, job_id: str) -> tuple[dict[str, dict[str, Any]], str]:
        """The job's result lines by request, once it has ended, and what to say of a request with none."""
        notify(f"Waiting for batch {job_id}. If you stop now, the same command resumes.")
        try:
            while (job := self._client.batches.retrieve(job_id)).status not in _ENDED:
                time.sleep(self._poll_seconds)
            files = [
                self._client.files.content(id_).content
                for id_ in (job.error_file_id, job.output_file_id)
                if id_
            ]
        except openai.NotFoundError:
            return {}, f"the server no longer has batch {job_id}"
        lines = {}
        for text in b"\n".join(files).splitlines():
            # A damaged line leaves its request without a result, which is then retried.
            with suppress(KeyError, TypeError, ValueError):
                line = json.loads(text)
                lines[line["custom_id"]] = line
        causes = [str(error.message) for error in (job.errors and job.errors.data) or []]
        return lines, "; ".join([f"batch {job_id} ended as {job.status} with no result for it", *causes[:1]])


def _within_limits(lines: Mapping[str, str]) -> Iterator[dict[str, str]]:
    part: dict[str, str] = {}
    size = 0
    for id_, line in lines.items():
        if part and (len(part) == MAX_REQUESTS or size + len(line) > MAX_BYTES):
            yield part
            part, size = {}, 0
        part[id_] = line
        size += len(line) + 1
    if part:
        yield part
