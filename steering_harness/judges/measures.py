"""An old path, until the tests that name it have changed."""

from steering_harness.judges.types.length import LengthJudge

__all__ = ["LengthJudge"]
