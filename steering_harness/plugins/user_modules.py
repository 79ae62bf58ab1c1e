"""Imports the Python files beside a definition.

Each folder is a package of its own, because many have a `utils.py`. Its modules import each other by their
plain names, and are read once for a command, so that an edit counts even in a notebook.
"""

import builtins
import importlib
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from steering_harness.base.hashing import digest, files_digest
from steering_harness.plugins.fingerprint import is_library_file

_PREFIX = "steer_eval_folder_"
_packages: dict[Path, str] = {}


def import_from(folder: Path, module: str) -> ModuleType:
    return importlib.import_module(f"{_package_of(folder.resolve())}.{module}")


def forget_user_modules() -> None:
    if _packages:
        _packages.clear()
        for name in [name for name in sys.modules if name.startswith(_PREFIX)]:
            del sys.modules[name]
        importlib.invalidate_caches()


def _package_of(folder: Path) -> str:
    if folder not in _packages:
        # `datasets` caches what `process_docs` maps under the name of its module.
        name = _PREFIX + digest(folder, files_digest(filter(Path.is_file, folder.glob("*.py"))))[:32]
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name], _packages[folder] = module_from_spec(spec), name
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
    return _packages[folder]


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _target: object = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, _name: str) -> CodeType:
        """Cached bytecode would outlast an edit that is made within a second and keeps the file's size."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        folder = Path(sys.modules[self.name.partition(".")[0]].__path__[0])
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(_import, folder)}
        super().exec_module(module)


def _import(
    folder: Path,
    name: str,
    scope: Mapping[str, Any] | None = None,
    local_scope: Mapping[str, Any] | None = None,
    names: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    top = name.partition(".")[0]
    if level or not _is_beside(folder, top):
        return builtins.__import__(name, scope, local_scope, names, level)
    module = builtins.__import__(f"{_package_of(folder)}.{name}", fromlist=names or ["__name__"])
    return module if names else import_from(folder, top)


def _is_beside(folder: Path, module: str) -> bool:
    """A library comes first, so that a `datasets.py` may import `datasets`."""
    is_there = (folder / f"{module}.py").is_file() or any((folder / module).glob("*.py"))
    if not is_there or module in sys.stdlib_module_names:
        return False
    spec = find_spec(module)
    return not (spec and spec.origin and is_library_file(spec.origin))
