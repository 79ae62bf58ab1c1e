"""The directions in which the packages may import each other."""

import ast
from pathlib import Path

import steering_harness

ANYWHERE = {
    "errors",
    "hashing",
    "progress",
    "cache",
    "collector",
    "processes",
    "files",
    "redaction",
    "cache_files",
}
MAY_IMPORT = {
    **dict.fromkeys([*ANYWHERE, "steering", "stats"], ()),
    "engine": ("steering",),
    "vectors": ("engine", "steering"),
    "judges": ("engine",),
    "results": ("stats", "judges"),
    "tasks": ("steering", "engine", "vectors", "judges", "results"),
}
ON_TOP = {"cli", "boards", "gate", "predictor", "training"}


def test_lower_packages_know_nothing_of_higher_ones():
    root, faults = Path(steering_harness.__file__).parent, []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("steering_harness."):
                other = node.module.split(".")[1]
                is_entry = path.parent == root or own == "cli"
                is_allowed = (
                    other in MAY_IMPORT[own] if own in MAY_IMPORT else is_entry or other not in ON_TOP
                )
                if other not in (own, *ANYWHERE) and not is_allowed:
                    faults.append(f"{path.relative_to(root)} imports {other}")
    assert faults == []
