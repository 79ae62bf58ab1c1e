"""Sends requests side by side, and waits for each one's completion."""

import threading
from collections.abc import Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import openai

from steering_harness.judges.llm.completion import Failure, Result, read_result
from steering_harness.judges.llm.endpoint import Endpoint
from steering_harness.judges.llm.parameters import Body, Parameters

Name = TypeVar("Name", bound=Hashable)

_FAILURES_IN_A_ROW = 20
"""After this many, the server is down or the request is wrong, and sending the rest would only take time."""


class DirectRequests:
    def __init__(self, endpoint: Endpoint, parameters: Parameters, concurrency: int) -> None:
        self._client, self._parameters, self._concurrency = endpoint.client, parameters, concurrency

    def results(self, bodies: Mapping[Name, Body]) -> Iterator[tuple[Name, Result]]:
        """Each request's completion, or the failure that it ended with once the client had retried it."""
        failures: list[Failure] = []
        given_up = threading.Event()

        def send(body: Body) -> Result:
            if given_up.is_set():
                return Failure(f"not sent, after {_FAILURES_IN_A_ROW} failures in a row")
            if isinstance(result := self._accepted(body), Failure):
                failures.append(result)
                if len(failures) >= _FAILURES_IN_A_ROW:
                    given_up.set()
                return Failure(f"the request failed: {result}")
            failures.clear()
            return result

        pool = ThreadPoolExecutor(self._concurrency)
        try:
            futures = {pool.submit(send, body): name for name, body in bodies.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _accepted(self, body: Body) -> Result:
        """Asks again for as long as a refusal changes the request."""
        sent = self._parameters.fitted(body)
        try:
            # As plain JSON, the form in which a batch also returns it.
            return read_result(self._client.post("/chat/completions", body=sent, cast_to=object))
        except (openai.OpenAIError, ValueError) as error:
            failure = Failure.raised(error)
        self._parameters.learn_from(failure)
        return read_result(failure) if self._parameters.fitted(body) == sent else self._accepted(body)
