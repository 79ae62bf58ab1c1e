"""Finds lm-eval's own tasks by name, parsing only the families of files in which the name occurs."""

import importlib.util
import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

_NAMES = re.compile(r"""^["']?(?:task|group)["']? *: *(.+)|^["']?tag["']? *:(.*(?:\s*\n *[-#].*)*)""", re.M)
_INCLUDED_FOLDER = re.compile(r"\.\./(\w[^/\s]*)/")


@cache
def lm_eval_root() -> Path:
    spec = importlib.util.find_spec("lm_eval")
    assert spec is not None
    return Path(str(spec.origin)).with_name("tasks").resolve()


class _Families:
    """The top folders in which each name is given. lm-eval's own index parses 14,000 files to learn this."""

    def __init__(self) -> None:
        self.of_name: dict[str, set[str]] = defaultdict(set)
        self.borrowing_from: dict[str, set[str]] = defaultdict(set)
        for family in filter(Path.is_dir, lm_eval_root().iterdir()):
            for folder, _, names in os.walk(family):
                # Templates, which can give tags, are often named without an extension.
                for name in names:
                    if not name.endswith((".py", ".pyc", ".md", ".json", ".jsonl", ".txt", ".csv")):
                        self._scan(family.name, Path(folder, name).read_text("utf-8", errors="replace"))

    def _scan(self, family: str, text: str) -> None:
        for single, tags in _NAMES.findall(text):
            for word in re.split(r"[\n,]", single or tags):
                self.of_name[word.partition(" #")[0].strip(" \t\"'[]-")].add(family)
        for other in _INCLUDED_FOLDER.findall(text):
            self.borrowing_from[other].add(family)


_families = cache(_Families)


def lm_eval_names() -> list[str]:
    """A few may be stray words of a file, which `lm_eval_entry` does not know."""
    return sorted(filter(None, _families().of_name))


@cache
def _index(family: str) -> dict[str, Any]:
    from lm_eval.tasks._index import TaskIndex

    return dict(TaskIndex.build([lm_eval_root() / family]))


def lm_eval_entry(name: str) -> dict[str, Any] | list[str] | None:
    """The keys of a task or group, with what its file includes, or the members of a tag."""
    families = _families().of_name.get(name, set())
    entries = [_index(family)[name] for family in sorted(families) if name in _index(family)]
    if not entries or entries[0].cfg is not None:
        return dict(entries[0].cfg) if entries else None
    # A task also has the tags of a file that it includes from another family.
    families = families.union(*(_families().borrowing_from[family] for family in families))
    entries = [_index(family)[name] for family in families if name in _index(family)]
    return sorted({member for entry in entries if entry.cfg is None for member in entry.tags})
