"""A hash of what a user's object computes with, so that an edit to any of it misses the cache.

It covers code, and the globals, closures, attributes and modules of the user's that this code reaches.
Other installed libraries count by name and version. A file that the code reads while it runs is not seen.
"""

import builtins
import copyreg
import dis
import hashlib
import os
import site
import sys
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_LIBRARY_FOLDERS = (
    "<frozen ",
    *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
    f"{Path(__file__).parents[1]}/",
)
_BOOKKEEPING = "__", "_abc_", "model_fields", "model_config"
"""What Python and pydantic keep in a class, other than its methods."""


def fingerprint(value: object) -> str:
    """Where some part cannot be read, the result is new each time, and so matches no earlier run."""
    owner = getattr(getattr(value, "func", value), "__module__", None) or ""
    hasher = _Hasher(owner.partition(".")[0])
    try:
        hasher.add(value)
    except Exception:
        return uuid.uuid4().hex
    return hasher.hash.hexdigest()


def watch_for_change(value: object) -> Callable[[], bool]:
    """Returns a test of whether `value` has changed since. It is never true of one that cannot be read."""
    before = fingerprint(value)
    is_readable = before == fingerprint(value)
    return lambda: is_readable and before != fingerprint(value)


def is_library_file(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS)


class _Hasher:
    def __init__(self, own_package: str) -> None:
        """`own_package` is read even if it is installed."""
        self.hash = hashlib.sha256()
        self._own_package = own_package
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, value: Any) -> None:
        if isinstance(value, bytes):
            self.hash.update(b"%d:%b" % (len(value), value))
        elif value is None or value is ... or type(value) in (str, bool, int, float, complex):
            self.add(ascii(value).encode())
        elif id(value) in self._seen:
            self.add(self._seen[id(value)][0])
        else:
            if not isinstance(value, tuple | frozenset):
                # The value is held so that its id is not used again.
                self._seen[id(value)] = len(self._seen), value
            self.add(type(value).__name__)
            for part in self._parts(value):
                self.add(part)
            self.add(b"end")

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from value.items()
        elif type(value) in (set, frozenset):
            yield from sorted(map(fingerprint, value))
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
        elif isinstance(value, ModuleType):
            yield from self._of_module(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, FunctionType):
            yield from self._of_function(value)
        elif isinstance(value, type):
            yield from self._of_class(value)
        elif "torch" in sys.modules and isinstance(value, (torch := sys.modules["torch"]).Tensor):
            yield from (str(value.dtype), tuple(value.shape))
            yield value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
        else:
            yield from self._of_instance(value)

    def _of_module(self, module: ModuleType) -> Iterator[Any]:
        """All of a user's, since code that is handed one may read any of it."""
        if self._is_own(module.__name__):
            yield from (
                (name, each) for name, each in list(vars(module).items()) if not name.startswith("__")
            )
        else:
            yield _release(module.__name__)

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        module = str(function.__globals__.get("__name__"))
        # A library's decorator holds the user's function.
        yield vars(function).get("__wrapped__")
        enclosed = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                enclosed.append(cell.cell_contents)
        if not self._is_own(module):
            yield from (_release(module), function.__qualname__, enclosed)
            return
        yield from (
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            vars(function),
            enclosed,
        )
        codes = list(_nested(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        yield [function.__globals__[name] for name in names if name in function.__globals__]
        yield [module for code in codes for module in self._imported_by(code, function)]
        if {"environ", "getenv"}.intersection(names):
            yield [os.environ.get(each) for code in codes for each in code.co_consts if isinstance(each, str)]

    def _imported_by(self, code: CodeType, function: FunctionType) -> Iterator[ModuleType]:
        """The modules that a function imports in its body."""
        # A module beside a definition has one of its own.
        importer = getattr(function, "__builtins__")["__import__"]  # noqa: B009 (some stubs lack it)
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):
                    yield importer(step.argval, function.__globals__, None, names.argval or (), level.argval)

    def _of_class(self, kind: type) -> Iterator[Any]:
        yield kind.__qualname__
        if not self._is_own(kind.__module__):
            yield _release(kind.__module__)
            return
        yield kind.__bases__
        for name, member in vars(kind).items():
            if isinstance(member, FunctionType) or not name.startswith(_BOOKKEEPING):
                # A cached property cannot be pickled, but holds its function.
                is_cached = type(member).__name__ == "cached_property"
                yield name, member.func if is_cached else member
        yield {name: field.default for name, field in vars(kind).get("__pydantic_fields__", {}).items()}

    def _of_instance(self, value: Any) -> Iterator[Any]:
        """As pickle would take it apart."""
        yield type(value)
        reducer = copyreg.dispatch_table.get(type(value))
        parts = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(parts, str):
            yield from (parts, getattr(value, "__wrapped__", None))
        else:
            yield from (list(part) if isinstance(part, Iterator) else part for part in parts)

    def _is_own(self, module: str) -> bool:
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names or package == "steering_harness":
            return False
        top = vars(sys.modules.get(package, builtins))
        place = top.get("__file__") or next(iter(top.get("__path__", ())), "")
        return package == self._own_package or not is_library_file(place)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _release(module: str) -> str:
    return f"{module} {getattr(sys.modules.get(module.partition('.')[0]), '__version__', '')}"
