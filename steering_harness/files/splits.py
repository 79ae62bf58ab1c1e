"""One split of a dataset. `datasets.load_dataset` would download and parse every split to return one."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, unknown
from steering_harness.files.cells import Row

_NOT_A_BUILDERS = "verification_mode", "keep_in_memory", "save_infos", "streaming", "num_proc"
"""Options that only `load_dataset` takes."""


def load_split(path: str, name: str | None, split: str, options: Mapping[str, Any]) -> Sequence[Row]:
    """`split` may be a slice or a sum, as in `train[:100]+test`."""
    import datasets

    used = sorted({part.partition("[")[0] for part in split.split("+")})
    options = dict(options)
    if isinstance(files := options.get("data_files") or _files_in_card(Path(path), name, options), dict):
        options["data_files"] = _only(files, used)
    # In a folder of its own, so that no other program takes these splits for the whole dataset.
    root = Path(options.get("cache_dir") or datasets.config.HF_DATASETS_CACHE)
    folder = root / "steer-eval" / re.sub(r"\W", "-", "+".join(used))
    own = {key: value for key, value in options.items() if key not in _NOT_A_BUILDERS} | {
        "cache_dir": str(folder)
    }
    rows: Sequence[Row]
    try:
        builder = datasets.load_dataset_builder(path, name, **own)
    except (ConnectionError, ValueError):
        # Offline, the whole dataset may be in the usual cache.
        rows = datasets.load_dataset(path, name, split=split, **options)
        return rows
    if files := builder.config.data_files:
        builder.config = copy(builder.config)
        builder.config.data_files = type(files)(_only(files, used))
    preparing = {key: options.get(key) for key in ("download_mode", "download_config", "num_proc")}
    builder.download_and_prepare(verification_mode="no_checks", **preparing)
    rows = builder.as_dataset(split=split)
    return rows


def _files_in_card(folder: Path, name: str | None, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """A local copy may lack the files of other splits, which the library would insist on."""
    from datasets.utils.metadata import MetadataConfigs
    from huggingface_hub import DatasetCard

    if "data_dir" in options or not (card := folder / "README.md").is_file():
        return None
    configs = MetadataConfigs.from_dataset_card_data(DatasetCard.load(card).data)
    config = configs.get(name or configs.get_default_config_name(), {})
    listed = config.get("data_files")
    if "data_dir" in config or not isinstance(listed, list) or not all(isinstance(e, dict) for e in listed):
        return None
    return {entry["split"]: entry["path"] for entry in listed}


def _only(files: Mapping[str, Any], used: list[str]) -> dict[str, Any]:
    for split in used:
        if split not in files and split != "all":
            raise InputError(unknown("split", split, map(str, files)))
    return {split: own for split, own in files.items() if split in used or "all" in used}
