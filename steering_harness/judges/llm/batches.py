"""OpenAI's Batch API. The cache remembers each request's job, so a later process collects it unpaid."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final, NamedTuple

import openai

from steering_harness.base.cache import Cache
from steering_harness.base.hashing import digest
from steering_harness.base.progress import notify
from steering_harness.judges.llm.completion import Failure, Result, read_result
from steering_harness.judges.llm.direct import Name
from steering_harness.judges.llm.endpoint import Endpoint
from steering_harness.judges.llm.parameters import Body, Parameters

MAX_REQUESTS = 50_000
MAX_BYTES = 190_000_000
ATTEMPTS = 2
WAITS_FOR_ROOM = 20

_ROUTE: Final = "/v1/chat/completions"
_ENDED = "completed", "failed", "expired", "cancelled"


class _Ending(NamedTuple):
    """What became of one job."""

    ids: list[str]
    results: Mapping[str, Result]
    failure: Failure
    """Of each request that has no result."""


class Batches:
    def __init__(self, endpoint: Endpoint, parameters: Parameters, cache: Cache, poll_seconds: float) -> None:
        self._url, self._client, self._parameters = endpoint.url, endpoint.client, parameters
        self._cache, self._poll_seconds = cache, poll_seconds
        # No call tells how many tokens an account may enqueue, so refusals do. Bytes stand in for tokens.
        self._queue_bytes: int | None = None

    def results(self, bodies: Mapping[Name, Body]) -> Iterator[tuple[Name, Result]]:
        """Each request's completion, or the failure that it ended with after being run twice."""
        names = defaultdict(list)
        for name, body in bodies.items():
            names[digest("batch", self._url, body)].append(name)
        waiting = {id_: bodies[own[0]] for id_, own in names.items()}
        try:
            for id_, result in self._until_done(waiting):
                yield from ((name, _explained(result)) for name in names.pop(id_))
        except (openai.OpenAIError, _QueueStaysFull) as error:
            failure = Failure(f"{Failure.raised(error)}; a rerun collects any job that was submitted")
            yield from ((name, _explained(failure)) for own in names.values() for name in own)

    def _until_done(self, waiting: dict[str, Body]) -> Iterator[tuple[str, Result]]:
        attempts: Counter[str] = Counter()
        waits = 0
        while waiting:
            refused, lines = self._parameters.refused, self._lines(waiting)
            for ids, results, failure in self._endings(lines):
                if _is_queue_full(failure):
                    self._queue_bytes = sum(len(lines[id_]) for id_ in ids) // 2
                    waits += len(ids) == 1
                else:
                    self._queue_bytes, waits = self._queue_bytes and 2 * self._queue_bytes, 0
                    for id_ in ids:
                        if isinstance(result := results.get(id_, failure), Failure):
                            self._parameters.learn_from(result)
                            # A refused parameter costs no attempt, since the next request goes without it.
                            attempts[id_] += self._parameters.refused == refused
                        if not isinstance(result, Failure) or attempts[id_] == ATTEMPTS:
                            del waiting[id_]
                            yield id_, result
                # Only now, when the caller has stored the verdicts, may the job be forgotten.
                self._cache.put(dict.fromkeys(ids, b""))
                if _is_queue_full(failure) and len(ids) == 1:
                    if waits > WAITS_FOR_ROOM:
                        raise _QueueStaysFull(f"the batch queue has no room for one request: {failure}")
                    notify("The batch queue is full. Waiting for room.")
                    time.sleep(self._poll_seconds)

    def _lines(self, bodies: Mapping[str, Body]) -> dict[str, str]:
        """The shortest first: if the queue has no room for that one, it has none for any."""
        common = {"method": "POST", "url": _ROUTE}
        lines = {
            id_: json.dumps({"custom_id": id_, **common, "body": self._parameters.fitted(body)})
            for id_, body in bodies.items()
        }
        return dict(sorted(lines.items(), key=lambda item: len(item[1])))

    def _endings(self, lines: Mapping[str, str]) -> Iterator[_Ending]:
        """Of the jobs that a stopped process left, and of new ones for as many other requests as may fit."""
        jobs = defaultdict(list)
        known, new = self._cache.get(lines), {}
        for id_, line in lines.items():
            if known.get(id_):
                jobs[known[id_].decode()].append(id_)
            else:
                new[id_] = line
        is_rationed = self._queue_bytes is not None
        for part in _within_limits(new, min(self._queue_bytes or MAX_BYTES, MAX_BYTES)):
            try:
                jobs[self._submit(part)] = list(part)
            except openai.APIStatusError as error:
                if not _is_queue_full(failure := Failure.raised(error)):
                    raise
                yield _Ending(list(part), {}, failure)
                break
            if is_rationed:
                break
        for job, ids in jobs.items():
            yield _Ending(ids, *self._collect(job))

    def _submit(self, lines: Mapping[str, str]) -> str:
        content = "\n".join(lines.values()).encode()
        file = self._client.files.create(file=("requests.jsonl", content), purpose="batch")
        job = self._client.batches.create(input_file_id=file.id, endpoint=_ROUTE, completion_window="24h")
        self._cache.put(dict.fromkeys(lines, job.id.encode()))
        return job.id

    def _collect(self, job_id: str) -> tuple[dict[str, Result], Failure]:
        """The job's results by request, once it has ended, and what to say of a request with none."""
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
            return {}, Failure(f"the server no longer has batch {job_id}")
        results = {}
        for text in b"\n".join(files).splitlines():
            # A damaged line leaves its request without a result, which is then retried.
            with suppress(AttributeError, KeyError, TypeError, ValueError):
                line = json.loads(text)
                results[line["custom_id"]] = _result(line)
        ending = f"batch {job_id} ended as {job.status} with no result for it"
        for error in (job.errors and job.errors.data) or []:
            return results, Failure(f"{ending}: {error.message}", 400, error.code, error.param)
        return results, Failure(ending)


class _QueueStaysFull(Exception):
    pass


def _is_queue_full(failure: Failure) -> bool:
    is_named = failure.code in ("token_limit_exceeded", "request_limit_exceeded")
    return is_named or "enqueued" in failure.message.lower()


def _result(line: Mapping[str, Any]) -> Result:
    response = line.get("response") or {}
    if (status := response.get("status_code")) == 200:
        return read_result(response.get("body"))
    return read_result(Failure.reported(line.get("error") or response["body"], status))


def _explained(result: Result) -> Result:
    if isinstance(result, Failure):
        return replace(result, message=f"the batch request failed: {result}", status=None)
    return result


def _within_limits(lines: Mapping[str, str], most_bytes: int) -> Iterator[dict[str, str]]:
    part: dict[str, str] = {}
    size = 0
    for id_, line in lines.items():
        if part and (len(part) == MAX_REQUESTS or size + len(line) > most_bytes):
            yield part
            part, size = {}, 0
        part[id_] = line
        size += len(line) + 1
    if part:
        yield part
