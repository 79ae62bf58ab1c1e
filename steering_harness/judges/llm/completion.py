"""What a server sends back for one request: a chat completion, or why there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import openai

_NO_ROOM = "model output limit was reached"


@dataclass(frozen=True)
class Failure:
    message: str
    """Whole, since a key in it can be redacted only before it is cut."""
    status: int | None = None
    code: str | None = None
    param: str | None = None

    @classmethod
    def reported(cls, error: object, status: int | None = None) -> "Failure":
        """From a server's error object, or whatever it sent instead."""
        inner = error.get("error", error) if isinstance(error, Mapping) else error
        if isinstance(inner, Mapping) and inner.get("message"):
            return cls(str(inner["message"]), status, inner.get("code"), inner.get("param"))
        return cls(str(inner), status)

    @classmethod
    def raised(cls, error: Exception) -> "Failure":
        if isinstance(error, openai.APIStatusError):
            return cls.reported(error.body, error.status_code)
        return cls(str(error))

    def __str__(self) -> str:
        return f"status {self.status}: {self.message}" if self.status else self.message


@dataclass(frozen=True)
class Completion:
    content: str = ""
    """Still with any reasoning that the server has left in tags."""
    finish_reason: str | None = None
    refusal: str | None = None
    has_separate_reasoning: bool = False
    tokens: Mapping[str, int] = field(default_factory=dict)


Result = Completion | Failure


def read_result(response: Any) -> Result:
    """`response` is the JSON of a chat completion, or a Failure."""
    if isinstance(response, Failure):
        # OpenAI can answer with an error where reasoning leaves no room for a first word.
        used_up = response.status == 400 and _NO_ROOM in response.message
        return Completion(finish_reason="length", has_separate_reasoning=True) if used_up else response
    try:
        return _completion(response["choices"][0], response.get("usage") or {})
    except (AttributeError, LookupError, TypeError, ValueError):
        return Failure(f"the server's answer is not a chat completion: {response}")


def _completion(choice: Mapping[str, Any], usage: Mapping[str, Any]) -> Completion:
    message = choice["message"]
    tokens = {key: int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens")}
    if count := (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"):
        tokens["reasoning_tokens"] = int(count)
    reasons = count or message.get("reasoning_content") or message.get("reasoning")
    content = message.get("content") or ""
    if isinstance(content, list):
        reasons = reasons or any(part["type"] == "thinking" for part in content)
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Completion(
        str(content), choice.get("finish_reason"), message.get("refusal"), bool(reasons), tokens
    )
