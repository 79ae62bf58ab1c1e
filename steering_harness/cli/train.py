"""`steer-eval train`."""

from typing import Any

from steering_harness.train import train


def main(**options: Any) -> None:
    print(train(**options))
