"""A user's Python in a definition: `!function module.name`, or an object that was passed in."""

import importlib
import pickle
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, RunFailed, first_line
from steering_harness.base.hashing import files_digest
from steering_harness.plugins.fingerprint import fingerprint, is_library_file
from steering_harness.plugins.user_modules import import_from


class Function:
    """`!function module.name`, beside a YAML file or else installed. It is imported when first needed."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self._module, _, self._attribute = name.rpartition(".")
        self._file = folder / f"{self._module.replace('.', '/')}.py"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.target
        with blaming(f"!function {self.name}"):
            return function(*args, **kwargs)

    def __repr__(self) -> str:
        """As results record it."""
        source = f" ({files_digest([self._file])})" if self._file.is_file() else ""
        return f"!function {self.name}{source}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process imports it for itself."""
        return Function, (self.name, self.folder.absolute())

    def __deepcopy__(self, _memo: object) -> "Function":
        return self

    @cached_property
    def target(self) -> Any:
        try:
            is_beside = self._file.is_file()
            module = (
                import_from(self.folder, self._module) if is_beside else importlib.import_module(self._module)
            )
            return getattr(module, self._attribute)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot load !function {self.name}: {_with_line(error)}") from error

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.target)


class GivenObject(Function):
    """A function, class or instance that stands where a file would have `!function`."""

    def __init__(self, value: object) -> None:
        self.target = value
        unwrapped = getattr(value, "func", value)  # A `functools.partial` goes by its function's name.
        self.name = str(getattr(unwrapped, "__name__", type(unwrapped).__name__)).strip("<>")

    def __repr__(self) -> str:
        return f"!function {self.name} ({self.fingerprint[:32]})"

    def __reduce__(self) -> tuple[Any, ...]:
        """By value where it has no name to be imported by, as with a lambda."""
        import cloudpickle

        with blaming(f"sending {self.name} to another process"):
            return _received, (cloudpickle.dumps(self.target),)


def _received(pickled: bytes) -> GivenObject:
    return GivenObject(pickle.loads(pickled))


@contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Whatever a user's code raises inside becomes an input error that names `subject` and the line."""
    try:
        yield
    except (InputError, RunFailed, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"{subject} raised {type(error).__name__}: {_with_line(error)}") from error


def _with_line(error: BaseException) -> str:
    own = [
        frame for frame in traceback.extract_tb(error.__traceback__) if not is_library_file(frame.filename)
    ]
    return first_line(error) + (f" ({Path(own[-1].filename).name}:{own[-1].lineno})" if own else "")
