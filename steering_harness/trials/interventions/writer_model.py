"""Which model writes a recipe's example replies."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class WriterModel:
    name: str | None = None
    """A local model, or one behind an API. With None, the evaluated model writes."""
    args: Mapping[str, Any] = field(default_factory=dict)
    device: str | None = None
    cache_dir: Path | None = None
