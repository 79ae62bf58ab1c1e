"""The keys by which a task gathers features for the predictor."""

from typing import Annotated

from pydantic import AfterValidator, Field

from steering_harness.base.schema import Schema, Sweep


def _from_zero(numbers: list[int]) -> list[int]:
    if 0 not in numbers or len(numbers) < 2:
        raise ValueError("needs 0 and at least one more number")
    return sorted(numbers)


Offsets = Annotated[Sweep[Annotated[int, Field(ge=0, le=1000)]], AfterValidator(_from_zero)]


class Features(Schema):
    tokens: Offsets = [0, 1, 3, 5]
    layers: Offsets = [0, 1, 2, 3, 5, 10, 15]
    """Counted from the steered one."""

    def blocks(self, steered: int, block_count: int) -> tuple[int, ...]:
        """Those past the model's top are left out."""
        return tuple(steered + offset for offset in self.layers if steered + offset < block_count)
