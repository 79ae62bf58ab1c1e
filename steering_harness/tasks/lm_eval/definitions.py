"""lm-eval's own tasks and groups, as definitions in our terms."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, about, first_line
from steering_harness.files.definition import Definition
from steering_harness.files.yaml_values import Place
from steering_harness.plugins.function import Function
from steering_harness.tasks.lm_eval.index import lm_eval_entry, lm_eval_root
from steering_harness.tasks.schema.group import GroupSpec
from steering_harness.tasks.schema.task import Metric

_ONLY_LM_EVAL = {
    "class": "is written in Python",
    "custom_dataset": "builds its own dataset",
    "unsafe_code": "runs the code that the model writes",
}
_NOT_TEXT = "doc_to_image", "doc_to_audio"


@dataclass(frozen=True)
class LmEvalDefinition:
    name: str
    definition: Definition
    members: "list[LmEvalDefinition] | None" = None
    """Only a group has them."""


class _LmEvalPlace(Place):
    """Its folder holds no data, so a hub id such as `blimp` is never taken for a path."""


class _LmEvalFunction(Function):
    """Imported at once, as lm-eval does: its module may register a filter, or need a missing package."""

    def __init__(self, path: Path) -> None:
        from lm_eval.tasks._yaml_loader import _import_func_in_yml

        super().__init__(path.name, path.parent)
        try:
            self.target = _import_func_in_yml(self.name, self.folder)
        except Exception as error:
            raise InputError(f"cannot load lm-eval's {self.name}: {first_line(error)}") from error


def find_lm_eval(name: str, changes: dict[str, Any] | None = None) -> list[LmEvalDefinition]:
    """A task or a group, the tasks of a tag, or nothing. `changes` come from the groups around it."""
    entry, changes = lm_eval_entry(name), changes or {}
    if entry is None or isinstance(entry, list):
        return [each for member in entry or [] for each in find_lm_eval(member, changes)]
    is_group = "group" in entry and "class" not in entry
    return [_group(name, entry, changes) if is_group else _task(name, entry | changes)]


def is_as_shipped(definition: Definition, key: str) -> bool:
    """Whether the key comes from lm-eval, and no file or option of the user's has replaced it."""
    return isinstance(definition.place(key), _LmEvalPlace)


def plain_generation(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without what lm-eval's tasks write to mean nothing: one beam, and empty stop strings."""
    plain = dict(settings)
    if plain.pop("num_beams", 1) > 1:
        raise InputError("it needs beam search, which is not supported")
    if isinstance(until := plain.get("until"), list):
        plain["until"] = list(filter(None, until))
    return plain


def _group(name: str, keys: dict[str, Any], changes: dict[str, Any]) -> LmEvalDefinition:
    own = {key: value for key, value in keys.items() if key in GroupSpec.model_fields}
    changes = {key: value for key, value in keys.items() if key not in own} | changes
    members = [each for item in keys["task"] for each in _members(name, item, changes)]
    own |= {"group": _plain(name), "task": list(dict.fromkeys(member.name for member in members))}
    return LmEvalDefinition(_plain(name), _definition(name, own), members)


def _members(group: str, item: Any, changes: dict[str, Any]) -> list[LmEvalDefinition]:
    """An item is a name, a name with keys to change, or a whole task or group."""
    keys = {"task": item} if isinstance(item, str) else item
    kind = "group" if "group" in keys else "task"
    if kind not in keys:
        raise InputError(
            f"lm-eval's group {group} lists a task with no name, which lm-eval cannot load either"
        )
    name, own = keys[kind], {key: value for key, value in keys.items() if key != kind}
    if lm_eval_entry(name) is not None:
        return find_lm_eval(name, changes | own)
    if not own:
        raise InputError(f"lm-eval's group {group} lists {name!r}, which lm-eval does not have")
    name = f"{group}.{name}"
    return [_group(name, keys, changes) if kind == "group" else _task(name, changes | own)]


def _task(name: str, keys: dict[str, Any]) -> LmEvalDefinition:
    if any(map(keys.get, _NOT_TEXT)):
        raise InputError(f"lm-eval's {name} needs images or audio, and only text is steered")
    with about(f"lm-eval's {name}"):
        generation = plain_generation(keys.get("generation_kwargs") or {})
    reasons = [reason for key, reason in _ONLY_LM_EVAL.items() if keys.get(key)]
    if (keys.get("repeats") or 1) > 1:
        reasons.append("combines several replies to a question")
    if reasons:
        raise InputError(
            f"lm-eval's {name} {reasons[0]}: run it with lm-eval itself, on steering_harness.SteeredLM"
        )
    keys = {key: value for key, value in keys.items() if key not in _ONLY_LM_EVAL}
    keys |= {"task": _plain(name), "lm_eval_task": name, "generation_kwargs": generation}
    if keys.get("metric_list"):
        keys["metric_list"] = [
            {
                key: bool(value) if key.startswith("ignore_") else value
                for key, value in metric.items()
                if key in Metric.model_fields
            }
            for metric in keys["metric_list"]
        ]
    return LmEvalDefinition(_plain(name), _definition(name, keys))


def _definition(name: str, keys: dict[str, Any]) -> Definition:
    data = {key: _with_functions(value) for key, value in keys.items() if value is not None and key != "tag"}
    place = _LmEvalPlace(f"lm-eval's {name}", Path(__file__).parent)
    return Definition(data, {(): place} | {(key,): place for key in data})


def _with_functions(value: Any) -> Any:
    """lm-eval's index writes `!function a.b` as a path under the file's folder."""
    if isinstance(value, dict):
        return {key: _with_functions(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_functions(each) for each in value]
    if isinstance(value, str) and value.startswith(str(lm_eval_root())):
        return _LmEvalFunction(Path(value))
    return value


def _plain(name: str) -> str:
    """A name is also part of a file's name."""
    return re.sub(r"[^\w.-]", "_", name)
