"""One document's question to the model, as unsteered requests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from steering_harness.engine.requests import (
    Capture,
    Generate,
    Request,
    Sampling,
    Score,
    Tokens,
    rolling_windows,
)
from steering_harness.engine.source import ModelSource
from steering_harness.engine.text import TextCodec
from steering_harness.errors import InputError
from steering_harness.tasks.documents import Document
from steering_harness.tasks.lm_eval_bridge import Bridge, Question
from steering_harness.tasks.reading import Reader
from steering_harness.tasks.schema.task import Generation, TaskSpec


@dataclass(frozen=True, eq=False)
class Prompt:
    document: Document
    question: Question
    text: str
    requests: list[Request[Any]]
    """One to generate, one a choice, one a window, or those that read states."""
    last_turn: str
    targets: list[str]
    aliases: list[str]


def build_prompt(
    document: Document, spec: TaskSpec, bridge: Bridge, reader: Reader, source: ModelSource
) -> Prompt:
    codec, doc = source.codec, document.fields
    is_chat = codec.uses_chat(spec.prompt_format)
    question = bridge.question(doc, codec.chat if is_chat else None)
    text = question.arguments[0][0]
    requests: list[Request[Any]]
    match spec.output_type:
        case "generate_until":
            stops = [spec.fewshot_delimiter] if spec.fewshot_delimiter else []
            requests = [generate_request(codec.prompt(text, is_chat), spec.generation_kwargs, stops)]
        case "loglikelihood_rolling":
            requests = [*rolling_requests(source, text, spec.window)]
        case "hidden_states":
            tokens, layers = codec.prompt(text, is_chat), tuple(range(source.block_count))
            requests = [Capture(tokens, layers, "last"), Capture(tokens, layers, "norms")]
        case _:
            is_stock = spec.lm_eval_task is not None
            requests = [
                score_request(codec, before, after, is_chat, is_stock) for before, after in question.arguments
            ]
    return Prompt(
        document,
        question,
        text,
        requests,
        str(reader.text(doc)),
        reader.target_texts(doc),
        reader.aliases(doc),
    )


def score_request(codec: TextCodec, context: str, text: str, is_chat: bool, as_lm_eval: bool) -> Score:
    if not isinstance(text, str):
        raise InputError(f"the text to score must be text, not {text!r:.60}")
    if as_lm_eval and not is_chat:
        return Score(*codec.lm_eval_pair(context, text))
    return Score(codec.prompt(context, is_chat), codec.continuation(context, text))


def rolling_requests(source: ModelSource, text: str, window: int | None) -> list[Score]:
    tokens = source.codec.continuation("", text)
    length = min(filter(None, (window, source.context, len(tokens) + 1)))
    return rolling_windows(tokens, source.codec.prefix_token, length)


def generate_request(tokens: Tokens, settings: Generation, usual_stops: Sequence[str]) -> Generate:
    until = usual_stops if settings.until is None else settings.until
    sampling = (
        Sampling(settings.temperature or 1.0, settings.top_p, settings.top_k) if settings.samples else None
    )
    return Generate(tokens, settings.max_new_tokens or settings.max_gen_toks, tuple(until), sampling)
