"""`!function module.name`: Python beside a YAML file, imported only when it is first needed."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from steering_harness.base.errors import InputError, first_line
from steering_harness.base.hashing import files_digest


class Function:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self._module, _, self._attribute = name.rpartition(".")
        self._file = folder / f"{self._module.replace('.', '/')}.py"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.target
        try:
            return function(*args, **kwargs)
        except Exception as error:
            raise InputError(
                f"!function {self.name} raised {type(error).__name__}: {first_line(error)}"
            ) from error

    def __repr__(self) -> str:
        source = f" ({files_digest([self._file])})" if self._file.is_file() else ""
        return f"!function {self.name}{source}"

    @cached_property
    def target(self) -> Callable[..., Any]:
        try:
            module = self._run_file() if self._file.is_file() else importlib.import_module(self._module)
            function: Callable[..., Any] = getattr(module, self._attribute)
        except Exception as error:
            raise InputError(f"cannot load !function {self.name}: {first_line(error)}") from error
        return function

    def _run_file(self) -> ModuleType:
        # Named by content, because many task folders have a `utils.py`.
        name = f"steer_eval_function_{files_digest([self._file])}"
        spec = importlib.util.spec_from_file_location(name, self._file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
