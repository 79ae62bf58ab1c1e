"""Writes a recipe's example replies, with the evaluated model, another local one, or one behind an API."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from steering_harness.backends import open_backend
from steering_harness.base.cache import Cache
from steering_harness.base.errors import RunFailed, about
from steering_harness.base.hashing import digest
from steering_harness.base.schema import parse_options
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.reply_reader import read_reply
from steering_harness.engine.requests import ModelVariant
from steering_harness.files.data_schema import Writing
from steering_harness.judges.services import API_PREFIX
from steering_harness.tasks.schema.task import Generation
from steering_harness.trials.interventions.writer_model import WriterModel
from steering_harness.trials.prompts import generate_request


class ExampleRequest(NamedTuple):
    text: str
    writing: Writing

    @property
    def message(self) -> str:
        return f"{self.text}\n\n{self.writing.instruction}".strip()


class ExampleWriter:
    def __init__(self, evaluated: Engine, model: WriterModel) -> None:
        self._evaluated, self._model = evaluated, model
        self.description: Mapping[str, Any] | None = None
        """Of a writer other than the evaluated model, once it has written."""

    def replies(self, requests: Sequence[ExampleRequest]) -> dict[ExampleRequest, str]:
        """A reply that is broken, or that ends while reasoning, is empty."""
        if not requests:
            return {}
        if (name := self._model.name) is None:
            return dict(_locally(requests, self._evaluated))
        with about("--writer_model"), Cache(self._model.cache_dir) as cache:
            if name.startswith(API_PREFIX):
                return self._remotely(requests, name.removeprefix(API_PREFIX), cache)
            settings = parse_options(ModelArgs, {"device": self._model.device, **self._model.args})
            with Engine(open_backend(name, settings), cache) as engine:
                self.description = {"name": engine.info.name, "revision": engine.info.revision}
                return dict(_locally(requests, engine))

    def _remotely(
        self, requests: Sequence[ExampleRequest], model: str, cache: Cache
    ) -> dict[ExampleRequest, str]:
        from steering_harness.judges.llm.api import ApiJudgeModel
        from steering_harness.judges.llm.writing import Prompt, Reply

        api = ApiJudgeModel(model, self._model.args, cache)
        self.description = api.description
        prompts = {request: Prompt(request.message, request.writing.max_gen_toks) for request in requests}
        keys = {prompt: digest("written", self.description, *prompt) for prompt in prompts.values()}
        stored, failures = cache.get(keys.values()), []
        for prompt, reply in api.write([prompt for prompt, key in keys.items() if key not in stored]):
            if isinstance(reply, Exception):
                failures.append(reply)
            else:
                stored[keys[prompt]] = json.dumps(reply).encode()
                cache.put({keys[prompt]: stored[keys[prompt]]})
        if failures:
            raise RunFailed(f"{len(failures)} example replies could not be written, such as: {failures[0]}")
        codec = self._evaluated.info.codec
        return {
            request: Reply(*json.loads(stored[keys[prompt]])).within(prompt.max_gen_toks, codec)
            for request, prompt in prompts.items()
        }


def _locally(requests: Sequence[ExampleRequest], engine: Engine) -> Iterator[tuple[ExampleRequest, str]]:
    codec = engine.info.codec
    is_chat = codec.uses_chat("auto")
    generations = []
    for request in requests:
        asked = codec.as_asked(request.message, is_chat, at_answer=True) + "\n\n" * (not is_chat)
        settings = Generation(max_gen_toks=request.writing.max_gen_toks)
        generations.append(generate_request(engine.info, asked + request.writing.opening, is_chat, settings))
    written = engine.run(generations, ModelVariant(0.0), "Writing example replies")
    for request, generation, tokens in zip(requests, generations, written, strict=True):
        reply = read_reply(tokens, generation, codec)
        is_usable = reply.answer is not None and reply.stop_reason != "not_finite"
        yield request, f"{request.writing.opening}{reply.answer}" if is_usable else ""
