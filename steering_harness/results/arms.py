"""What a task's arms are to each other, from its recorded configuration."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from steering_harness.results.pairs import Cell, pairs_of
from steering_harness.results.samples import Sample

_RANDOM = "random", "noise", "manifold_noise"
_METHOD = "steering.vector.method"


class Arms:
    def __init__(self, config: Mapping[str, Any]) -> None:
        controls: list[dict[str, Any]] = [
            {"name": "steered", "like": "steered", "set": {}},
            *config.get("controls", []),
        ]
        # An arm that changes more than the steering has no clean arm of its own.
        self._plain = {
            each["name"]: each for each in controls if all(key.startswith("steering.") for key in each["set"])
        }

    def is_direction(self, cell: Cell) -> bool:
        return self._kind(cell) == "steered"

    def is_random(self, cell: Cell) -> bool:
        return self._kind(cell) in _RANDOM

    def random_cells(self, cell: Cell, cells: Sequence[Cell]) -> list[Cell]:
        """Those of the first random arm that steers as this cell does, with vectors of its length."""
        alike = [
            other
            for other in cells
            if self.is_random(other)
            and self._vector(other) == self._vector(cell)
            and other.agrees_with(cell, "method", "direction")
        ]
        # All methods' vectors are equally long, so one method's random directions stand for all.
        return [
            other
            for other in alike
            if other.arm == alike[0].arm and other.axes["method"] == alike[0].axes["method"]
        ]

    def _kind(self, cell: Cell) -> str | None:
        return self._plain[cell.arm]["like"] if cell.arm in self._plain else None

    def _vector(self, cell: Cell) -> dict[str, Any]:
        changes = self._plain[cell.arm]["set"].items()
        return {
            key: value
            for key, value in changes
            if key.startswith(("steering.vector", "steering.calibration")) and key != _METHOD
        }


def changes_by_direction(
    random: Sequence[Cell], clean: Cell, change: Callable[[Sample, Sample], float | None]
) -> list[list[float]]:
    """Noise gives each document a direction of its own."""
    by_direction = defaultdict(list)
    for cell in random:
        for own, partner in pairs_of(cell, clean):
            if (value := change(own, partner)) is not None:
                number = own.axes["direction"] if own.draw is None else own.draw
                by_direction[own.doc_id if number is None else number].append(value)
    return list(by_direction.values())
