"""Judges turn replies into scores. These are the names with which users write their own."""

from steering_harness.judges.function_judge import judge_metrics
from steering_harness.judges.protocol import Case, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services

__all__ = ["Case", "Judge", "JudgeSpec", "Judgement", "Services", "judge_metrics"]
