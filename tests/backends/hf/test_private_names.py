"""Private names of transformers are used in one module, so that a new release is checked in one place."""

import ast
import re
from pathlib import Path

import pytest
import torch
import transformers

import steering_harness
from steering_harness.backends.hf import private_names

SOURCES = {
    path: ast.parse(path.read_text(encoding="utf-8"))
    for path in Path(steering_harness.__file__).parent.rglob("*.py")
}
PRIVATE = re.compile(r"\b_[a-z]\w*", re.IGNORECASE)


def names_in_transformers():
    """All but each architecture's own code. What a model inherits from torch is torch's."""
    root = Path(transformers.__file__).parent
    files = [
        path for folder in ("", "generation", "utils", "models/auto") for path in (root / folder).glob("*.py")
    ]
    found = {name for path in files for name in PRIVATE.findall(path.read_text(encoding="utf-8"))}
    return found - {*dir(torch.nn.Module()), *dir(torch.nn.modules.module), "_replace", "_asdict", "_fields"}


def our_own_names():
    nodes = [node for tree in SOURCES.values() for node in ast.walk(tree)]
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    return {
        *(node.name for node in nodes if isinstance(node, ast.FunctionDef)),
        *(node.id for node in stored if isinstance(node, ast.Name)),
        *(
            node.attr
            for node in stored
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
        ),
    }


def private_names_used(tree, foreign):
    used = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=name) | ast.keyword(arg=name):
                used |= {name} & foreign
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(name), *_]
            ):
                used |= {name} & foreign
            case ast.Import() | ast.ImportFrom() if re.match(r"\w+ transformers\b", ast.unparse(node)):
                used |= set(PRIVATE.findall(ast.unparse(node)))
    return used


@pytest.mark.slow
def test_one_module_uses_the_private_names_of_transformers():
    foreign = names_in_transformers() - our_own_names()
    used = {path: names for path, tree in SOURCES.items() if (names := private_names_used(tree, foreign))}
    assert {"_attn_implementation", "_supports_sdpa", "_orig_mod"} <= used.pop(Path(private_names.__file__))
    assert used == {}
    imports = ast.parse("from transformers.a._b import c, _d\nimport transformers._e")
    assert private_names_used(imports, foreign) == {"_b", "_d", "_e"}
