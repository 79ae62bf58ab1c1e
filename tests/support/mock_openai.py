"""A scripted OpenAI-compatible server on loopback, with chat completions and the Batch API."""

import json
import math
import threading
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Failure:
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "scripted failure"
    code: str | None = None
    param: str | None = None

    def body(self):
        return {"error": {"message": self.message, "code": self.code, "param": self.param}}


def completion(content, finish_reason="stop", refusal=None, **more):
    text = json.dumps({"reason": "because", **content}) if isinstance(content, dict) else content
    message = {"role": "assistant", "content": text, "refusal": refusal, **more}
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    return {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def reasoning_models_refusal(body):
    """As OpenAI's reasoning models refuse: `max_tokens` always, and a temperature while they reason."""
    if "max_tokens" in body:
        message = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return Failure(400, {}, f"Unsupported parameter: {message}", "unsupported_parameter", "max_tokens")
    if body.get("temperature", 1) != 1 and body.get("reasoning_effort") != "none":
        message = f"Unsupported value: 'temperature' does not support {body['temperature']} with this model."
        return Failure(400, {}, message, "unsupported_value", "temperature")
    return None


class MockOpenAI(ThreadingHTTPServer):
    """`script(prompt, attempt)` gives a completion or a Failure. In a batch, None leaves the request out.

    `refusal(body)` gives a Failure for parameters that the model does not take. A batch fails as a whole if
    its prompts, at a token a word, would bring those of the unfinished batches above `queue_limit`.
    """

    request_queue_size = 256

    def __init__(self, script, refusal=lambda _: None, queue_limit=math.inf):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.refusal, self.queue_limit = script, refusal, queue_limit
        self.enqueued, self.refuses_batches_at_once = {}, False
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.attempts, self.bodies, self.headers_seen = Counter(), [], []
        self.files, self.batches = {}, {}
        self.batch_status = "completed"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has timed out is no longer listening."""

    def answer(self, body):
        prompt = body["messages"][-1]["content"]
        self.bodies.append(body)
        if failure := self.refusal(body):
            return failure
        self.attempts[prompt] += 1
        return self.script(prompt, self.attempts[prompt])

    def store(self, lines):
        name = f"file-{len(self.files)}"
        self.files[name] = lines
        return name

    def start_batch(self, input_file_id):
        name, output, errors = f"batch-{len(self.batches)}", [], []
        tokens = sum(
            len(line["body"]["messages"][-1]["content"].split()) for line in self.files[input_file_id]
        )
        if tokens + sum(self.enqueued.values()) > self.queue_limit:
            message = f"Enqueued token limit reached. Limit: {self.queue_limit:,} enqueued tokens."
            failure = Failure(400, {}, message, "token_limit_exceeded")
            self.batches[name] = {
                "id": name,
                "status": "failed",
                "errors": {"data": [failure.body()["error"]]},
            }
            return failure if self.refuses_batches_at_once else {"id": name, "status": "validating"}
        self.enqueued[name] = tokens
        for line in reversed(self.files[input_file_id]):
            result = self.answer(line["body"])
            if isinstance(result, Failure):
                response = {"status_code": result.status, "body": result.body()}
                errors.append({"custom_id": line["custom_id"], "response": response})
            elif result is not None:
                output.append(
                    {"custom_id": line["custom_id"], "response": {"status_code": 200, "body": result}}
                )
        files = {
            "output_file_id": output and self.store(output),
            "error_file_id": errors and self.store(errors),
        }
        self.batches[name] = {"id": name} | {key: value or None for key, value in files.items()}
        return {"id": name, "status": "validating"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.headers_seen.append({name.lower(): value for name, value in self.headers.items()})
        if self.path == "/v1/files":
            lines = [json.loads(line) for line in raw.splitlines() if line.startswith(b"{")]
            self._send({"id": self.server.store(lines)})
        elif self.path == "/v1/batches":
            self._send(self.server.start_batch(json.loads(raw)["input_file_id"]))
        else:
            self._send(self.server.answer(json.loads(raw)))

    def do_GET(self):
        _, _, kind, name, *_ = self.path.split("/")
        if kind == "files":
            self._send("\n".join(map(json.dumps, self.server.files[name])))
        elif name in self.server.batches:
            if self.server.batch_status == "completed":
                self.server.enqueued.pop(name, None)
            self._send({"status": self.server.batch_status} | self.server.batches[name])
        else:
            self._send(Failure(404))

    def _send(self, result):
        status, headers = 200, {}
        if isinstance(result, Failure):
            status, headers, result = result.status, result.headers, result.body()
        data = (result if isinstance(result, str) else json.dumps(result)).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
