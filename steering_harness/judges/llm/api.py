"""A model behind OpenAI's API, or a compatible server, as the judge or the writer of examples."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import openai

from steering_harness.cache import Cache
from steering_harness.errors import InputError
from steering_harness.files.schema import parse_options
from steering_harness.judges.llm.backend import Answer, Fields
from steering_harness.judges.llm.batches import Batches
from steering_harness.judges.llm.chat import plain_body, read_completion, request_body
from steering_harness.judges.llm.endpoint import ApiArgs, Endpoint
from steering_harness.progress import progress_bar

_FAILURES_IN_A_ROW = 20
"""After this many, the server is down or the request is wrong, and sending the rest would only take time."""


class ApiBackend:
    def __init__(self, model: str, args: Mapping[str, Any], cache: Cache | None) -> None:
        self._model, self._args = model, parse_options(ApiArgs, args)
        if not model:
            raise InputError("name the model, as in openai:gpt-4o-mini")
        self._endpoint = Endpoint(self._args)
        self._batches = None
        if self._args.batch:
            if cache is None:
                raise InputError("batch=true keeps its jobs in the cache, so it cannot go with --no_cache")
            self._batches = Batches(self._endpoint, cache, self._args.poll_seconds)

    @property
    def description(self) -> Mapping[str, Any]:
        settings = {"structured": self._args.structured, **self._args.generation()}
        return {"name": self._model, "base_url": self._endpoint.url, **settings}

    def answers(self, rubrics: Sequence[str], fields: Fields) -> Iterator[tuple[str, Answer]]:
        bodies = {rubric: request_body(self._model, rubric, fields, self._args) for rubric in rubrics}
        for rubric, result in self._results(bodies, "Judging"):
            answer = (
                Answer({}, str(result)) if isinstance(result, Exception) else read_completion(result, fields)
            )
            yield rubric, Answer(answer.labels, self._endpoint.without_key(answer.note), answer.usage)

    def replies(self, messages: Sequence[str]) -> Iterator[tuple[str, str | Exception]]:
        """The model's free reply to each, or why there is none."""
        bodies = {message: plain_body(self._model, message, self._args) for message in messages}
        for message, result in self._results(bodies, "Writing example replies") if bodies else ():
            try:
                yield message, str(result["choices"][0]["message"]["content"] or "")
            except (LookupError, TypeError):
                yield message, ConnectionError(self._endpoint.without_key(str(result))[:300])

    def _results(self, bodies: Mapping[str, dict[str, Any]], label: str) -> Iterator[tuple[str, Any]]:
        with progress_bar(label, len(bodies)) as advance:
            for result in self._batches.completions(bodies) if self._batches else self._completions(bodies):
                yield result
                advance(1)

    def _completions(self, bodies: Mapping[str, dict[str, Any]]) -> Iterator[tuple[str, Any]]:
        """Each request's completion, or the error that it ended with once the client had retried it."""
        failures: list[str] = []
        given_up = threading.Event()

        def send(body: dict[str, Any]) -> Any:
            if given_up.is_set():
                return ConnectionError(f"not sent, after {_FAILURES_IN_A_ROW} failures in a row")
            try:
                # As plain JSON, the form in which a batch also returns it.
                completion = self._endpoint.client.post("/chat/completions", body=body, cast_to=object)
            except (openai.OpenAIError, ValueError) as error:
                failures.append(type(error).__name__)
                if len(failures) >= _FAILURES_IN_A_ROW:
                    given_up.set()
                return ConnectionError(f"the request failed: {str(error)[:300]}")
            failures.clear()
            return completion

        pool = ThreadPoolExecutor(self._args.concurrency)
        try:
            futures = {pool.submit(send, body): rubric for rubric, body in bodies.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
