"""What a run lends to its judges. A judge file cannot choose these, so it cannot direct a key or a cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steering_harness.base.cache import Cache
from steering_harness.base.errors import InputError, about

if TYPE_CHECKING:
    from steering_harness.judges.llm.judge_model import JudgeModel

API_PREFIX = "openai:"


@dataclass(frozen=True)
class Services:
    cache_dir: Path | None = None
    device: str | None = None
    judge_model: str | None = None
    judge_model_args: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def cache(self) -> Cache | None:
        return Cache(self.cache_dir) if self.cache_dir else None

    @property
    def has_opened_language_model(self) -> bool:
        return "language_model" in vars(self)

    @cached_property
    def language_model(self) -> JudgeModel:
        name = self.judge_model
        if name is None:
            raise InputError(
                "an LLM judge needs --judge_model: a Hugging Face id or folder to run locally, "
                f"or {API_PREFIX}MODEL for OpenAI or a compatible server"
            )
        with about("--judge_model"):
            if name.startswith(API_PREFIX):
                from steering_harness.judges.llm.api import ApiJudgeModel

                return ApiJudgeModel(name.removeprefix(API_PREFIX), self.judge_model_args, self.cache)
            from steering_harness.judges.llm.local import LocalJudgeModel

            return LocalJudgeModel(name, self.judge_model_args, self.device, self.cache_dir)
