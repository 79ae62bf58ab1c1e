"""The process's output streams."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO


class Stream:
    """Stands in for `stream`. If its reader leaves, as `head` does, the command still runs to its end."""

    def __init__(self, stream: TextIO, change: Callable[[str], str] = str) -> None:
        self._stream, self._change = stream, change

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._even_if_closed():
            self._stream.write(self._change(text))
        return len(text)

    def flush(self) -> None:
        with self._even_if_closed():
            self._stream.flush()

    @contextmanager
    def _even_if_closed(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
