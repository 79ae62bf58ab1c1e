"""What the options of all commands are made of."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from steering_harness.base.cache_files import default_cache_dir
from steering_harness.base.schema import OneOrMore, Schema

DEFAULT_SEED = 1234


def comma_separated(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [name.strip() for item in items for name in str(item).split(",") if name.strip()]


UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Names = Annotated[list[str], BeforeValidator(comma_separated)]
Places = str | Path | Sequence[str | Path]


class OutputOptions(Schema):
    output_path: UserPath | None = None
    cache_dir: UserPath = Field(default_factory=default_cache_dir)
    no_cache: bool = False

    @property
    def cache(self) -> Path | None:
        return None if self.no_cache else self.cache_dir


class ResultsOptions(OutputOptions):
    """Those of a command that reads results files or folders."""

    results: Annotated[OneOrMore[UserPath], Field(min_length=1)]
