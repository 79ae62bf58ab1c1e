"""One document's question to the model, as unsteered requests."""

from dataclasses import dataclass
from typing import Any

from steering_harness.engine.requests import Generate, Request, Sampling, Score, rolling_windows
from steering_harness.engine.source import ModelSource
from steering_harness.tasks.documents import Document
from steering_harness.tasks.lm_eval_bridge import Bridge, Question
from steering_harness.tasks.schema import TaskSpec


@dataclass(frozen=True, eq=False)
class Prompt:
    document: Document
    question: Question
    text: str
    requests: list[Request[Any]]
    """One to generate, one a choice, or one a window."""


def build_prompt(document: Document, spec: TaskSpec, bridge: Bridge, source: ModelSource) -> Prompt:
    codec = source.codec
    is_chat = spec.prompt_format == "chat"
    question = bridge.question(document.fields, codec.chat if is_chat else None)
    text = question.arguments[0][0]
    requests: list[Request[Any]]
    match spec.output_type:
        case "generate_until":
            requests = [_generate(codec.prompt(text, is_chat), spec)]
        case "loglikelihood_rolling":
            tokens = codec.continuation("", text)
            requests = [*rolling_windows(tokens, codec.prefix_token, source.context or len(tokens) + 1)]
        case _:
            requests = [
                Score(codec.prompt(context, is_chat), codec.continuation(context, continuation))
                for context, continuation in question.arguments
            ]
    return Prompt(document, question, text, requests)


def _generate(tokens: tuple[int, ...], spec: TaskSpec) -> Generate:
    settings = spec.generation_kwargs
    until = filter(None, [spec.fewshot_delimiter]) if settings.until is None else settings.until
    sampling = (
        Sampling(settings.temperature or 1.0, settings.top_p, settings.top_k) if settings.samples else None
    )
    return Generate(tokens, settings.max_new_tokens or settings.max_gen_toks, tuple(until), sampling)
