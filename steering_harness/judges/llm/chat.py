"""A rubric as a chat-completion request, and the completion as an answer."""

import json
import re
from collections.abc import Mapping
from typing import Any

from steering_harness.judges.llm.backend import Answer, Fields
from steering_harness.judges.llm.endpoint import ApiArgs
from steering_harness.judges.reasoning import without_reasoning

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_LONGEST_NOTE = 500


def plain_body(model: str, message: str, args: ApiArgs) -> dict[str, Any]:
    return {"model": model, "messages": [{"role": "user", "content": message}], **args.generation()}


def request_body(model: str, rubric: str, fields: Fields, args: ApiArgs) -> dict[str, Any]:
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


def read_completion(completion: Any, fields: Fields) -> Answer:
    try:
        choice = completion["choices"][0]
        message, finish_reason = dict(choice["message"]), choice.get("finish_reason")
        counts = completion.get("usage") or {}
        usage = {"requests": 1} | {
            key: int(counts.get(key) or 0) for key in ("prompt_tokens", "completion_tokens")
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        return Answer({}, f"the server's answer is not a chat completion: {completion!r:.200}")
    try:
        verdict = _verdict(message, finish_reason)
        labels = {name: _label(name, verdict, field.labels) for name, field in fields.items()}
    except _NoVerdict as failure:
        return Answer({}, str(failure)[:_LONGEST_NOTE], usage)
    return Answer(labels, str(verdict.get("reason", ""))[:_LONGEST_NOTE], usage)


def _verdict(message: Mapping[str, Any], finish_reason: object) -> dict[str, Any]:
    if message.get("refusal"):
        raise _NoVerdict(f"the judge refused: {message['refusal']}")
    if finish_reason == "content_filter":
        raise _NoVerdict("the verdict was withheld by a content filter")
    text = without_reasoning("", str(message.get("content") or ""))
    if finish_reason == "length" or text is None:
        raise _NoVerdict("the verdict was truncated")
    if not (text := text.strip()):
        raise _NoVerdict("the verdict is empty")
    # The whole answer must be the object: one found inside prose could be a quotation from the reply.
    fenced = _FENCED.fullmatch(text)
    try:
        verdict = json.loads(fenced[1] if fenced else text)
    except ValueError:
        verdict = None
    if not isinstance(verdict, dict):
        raise _NoVerdict(f"the verdict is not a JSON object: {text}")
    return verdict


def _label(name: str, verdict: Mapping[str, Any], labels: list[str]) -> str:
    for label in labels:
        if name in verdict and label.casefold() == str(verdict[name]).strip().casefold():
            return label
    raise _NoVerdict(f"the verdict's {name} is {verdict.get(name)!r}, not one of {labels}")
