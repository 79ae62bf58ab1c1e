"""Where an API judge's requests go, and which key, if any, goes with them."""

import os
import time
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import openai
from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from steering_harness.base.errors import InputError
from steering_harness.base.redaction import keep_secret
from steering_harness.base.schema import Schema

OPENAI_URL = "https://api.openai.com/v1"

_LONGEST_PAUSE = 60.0
_LONGEST_CONNECT = 60.0
_NEEDED_HEADERS = "accept", "authorization", "content-", "host", "transfer-encoding", "user-agent"


class ApiArgs(Schema):
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: Annotated[int, Field(gt=0, le=1000)] = 32
    timeout: PositiveFloat = 600
    max_retries: NonNegativeInt = 5
    batch: bool = False
    poll_seconds: PositiveFloat = 30

    structured: bool = True
    temperature: Annotated[
        NonNegativeFloat | None,
        BeforeValidator(lambda value: None if str(value).lower() == "none" else value),
    ] = 0.0
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    seed: int | None = None

    def generation(self) -> dict[str, Any]:
        """Only what is set is sent, because servers refuse parameters that they do not know."""
        names = {"temperature", "max_tokens", "max_completion_tokens", "reasoning_effort", "seed"}
        return self.model_dump(include=names, exclude_none=True)


class Endpoint:
    def __init__(self, args: ApiArgs) -> None:
        self.url = (args.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise InputError("base_url must look like http://localhost:8000/v1, with any key in api_key_env")
        self.is_openai = is_openai = (parts.scheme, parts.netloc) == ("https", "api.openai.com")
        keep_secret(key := _key(args, is_openai))
        key, self._resume_at = key or "none", 0.0
        before = [self._wait_out_rate_limit, *([] if is_openai else [_drop_account_headers])]
        self.client = openai.OpenAI(
            base_url=self.url,
            api_key=key,
            # Otherwise one in OPENAI_CUSTOM_HEADERS would take its place.
            default_headers={"Authorization": f"Bearer {key}"},
            timeout=openai.Timeout(args.timeout, connect=min(args.timeout, _LONGEST_CONNECT)),
            max_retries=args.max_retries,
            http_client=openai.DefaultHttpxClient(
                event_hooks={"request": before, "response": [self._note_rate_limit]}
            ),
        )

    def _note_rate_limit(self, response: Any) -> None:
        """The client retries the request that was refused. This holds all the others back too."""
        if response.status_code == 429:
            asked = response.headers.get("retry-after", "")
            seconds = float(asked) if asked.replace(".", "", 1).isdecimal() else 1.0
            self._resume_at = max(self._resume_at, time.monotonic() + min(seconds, _LONGEST_PAUSE))

    def _wait_out_rate_limit(self, _request: Any) -> None:
        while (remaining := self._resume_at - time.monotonic()) > 0:
            time.sleep(remaining)


def _drop_account_headers(request: Any) -> None:
    """The client adds headers from the environment that are meant for OpenAI, and may hold secrets."""
    for name in list(request.headers):
        if not name.lower().startswith(_NEEDED_HEADERS):
            del request.headers[name]


def _key(args: ApiArgs, is_openai: bool) -> str | None:
    """OPENAI_API_KEY goes to OpenAI alone. Any other server gets only a key that is named beside its URL."""
    if not is_openai and args.api_key_env and not args.base_url:
        raise InputError("OPENAI_BASE_URL points away from OpenAI, so give base_url beside api_key_env")
    variable = args.api_key_env or ("OPENAI_API_KEY" if is_openai else None)
    if variable is None:
        return None
    if not (key := os.environ.get(variable, "").strip()):
        # What was given may be the key itself, so it is not repeated.
        which = "the environment variable that api_key_env names" if args.api_key_env else variable
        raise InputError(f"{which} is not set")
    return key
