"""A rubric as a chat-completion request, and the completion as an answer."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from steering_harness.engine.thinking_in_text import without_reasoning
from steering_harness.judges.llm.completion import Completion
from steering_harness.judges.llm.endpoint import ApiArgs
from steering_harness.judges.llm.judge_model import Answer, Fields
from steering_harness.judges.llm.parameters import Body

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


def plain_body(model: str, message: str, args: ApiArgs) -> Body:
    return {"model": model, "messages": [{"role": "user", "content": message}], **args.generation()}


def limited_body(model: str, message: str, args: ApiArgs, limit: int, is_openai: bool) -> Body:
    """Some other servers ignore OpenAI's newer name for the limit, without a word."""
    name = "max_completion_tokens" if is_openai or args.max_completion_tokens else "max_tokens"
    return plain_body(model, message, args.model_copy(update={"max_tokens": None, name: limit}))


def request_body(model: str, rubric: str, fields: Fields, args: ApiArgs) -> Body:
    lines = [f"- {name}: {field.ask} One of {json.dumps(field.labels)}." for name, field in fields.items()]
    form = "\n".join(
        ["Answer with only a JSON object that has these keys:", "- reason: one short sentence.", *lines]
    )
    body = plain_body(model, f"{rubric}\n\n{form}", args)
    if args.structured:
        choices = {name: {"type": "string", "enum": field.labels} for name, field in fields.items()}
        properties = {"reason": {"type": "string"}, **choices}
        schema = {
            "type": "object",
            "properties": properties,
            "required": [*properties],
            "additionalProperties": False,
        }
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": schema},
        }
    return body


class _NoVerdict(Exception):
    pass


class _Members(list[tuple[str, Any]]):
    """A JSON object with all of its keys, where a dictionary would keep only the last of a name."""


def read_answer(completion: Completion, fields: Fields) -> Answer:
    usage = {"requests": 1, **completion.tokens}
    try:
        verdict = _unambiguous(_verdict(completion), ["reason", *fields])
        labels = {name: _label(name, verdict.get(name), field.labels) for name, field in fields.items()}
    except _NoVerdict as failure:
        return Answer({}, str(failure), usage)
    return Answer(labels, str(verdict.get("reason", "")), usage)


def _verdict(completion: Completion) -> _Members:
    if completion.refusal:
        raise _NoVerdict(f"the judge refused: {completion.refusal}")
    if completion.finish_reason == "content_filter":
        raise _NoVerdict("the verdict was withheld by a content filter")
    # A tag inside the object is a quotation, and no reasoning.
    is_bare = _json_object(completion.content) is not None
    text = completion.content if is_bare else without_reasoning("", completion.content)
    if completion.finish_reason == "length" and (completion.has_separate_reasoning or text is None):
        raise _NoVerdict(
            "the verdict was truncated, as reasoning counts towards the limit on tokens: "
            "raise max_completion_tokens, or lower reasoning_effort"
        )
    if completion.finish_reason == "length" or text is None:
        raise _NoVerdict("the verdict was truncated")
    if not text.strip():
        raise _NoVerdict("the verdict is empty")
    if (verdict := _json_object(text)) is None:
        raise _NoVerdict(f"the verdict is not a JSON object: {text.strip()}")
    return verdict


def _json_object(text: str) -> _Members | None:
    """The whole text must be the object: one found inside prose could be a quotation from the reply."""
    fenced = _FENCED.fullmatch(text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text, object_pairs_hook=_Members)
    except (RecursionError, ValueError):
        return None
    return value if isinstance(value, _Members) else None


def _unambiguous(verdict: _Members, names: Sequence[str]) -> dict[str, Any]:
    """By the names that were asked for. None may occur twice, in any case or at any depth."""
    by_folded = {name.casefold(): name for name in names}

    def named(key: str) -> str:
        folded = key.strip().casefold()
        return key if key in names else by_folded.get(folded, folded)

    own = [named(key) for key, _ in verdict]
    nested = [name for key in _keys_within([value for _, value in verdict]) if (name := named(key)) in names]
    for name, count in Counter(own + nested).items():
        if count > 1 and name in own:
            raise _NoVerdict(f"the verdict is ambiguous: it has the key {name!r} {count} times")
    return {named(key): value for key, value in verdict}


def _keys_within(values: list[Any]) -> Iterator[str]:
    while values:
        if isinstance(value := values.pop(), _Members):
            yield from (key for key, _ in value)
            values += [each for _, each in value]
        elif isinstance(value, list):
            values += value


def _label(name: str, value: object, labels: list[str]) -> str:
    for label in labels:
        # As text, null would pass for the label "none".
        if value is not None and label.casefold() == str(value).strip().casefold():
            return label
    raise _NoVerdict(f"the verdict's {name} is {value!r}, not one of {labels}")
