"""Every paired difference in a task with controls or an adapter, tested and corrected along its sweep."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from steering_harness.results.arms import Arms, changes_by_direction
from steering_harness.results.figures import Figure
from steering_harness.results.measure import Measure
from steering_harness.results.pairs import Cell, Contrast, cells_of, clean_of, contrast
from steering_harness.results.samples import Sample
from steering_harness.stats.directions import against_random
from steering_harness.stats.paired import holm

_Found = Iterator[tuple[Cell, str, Contrast]]


def differences(
    config: Mapping[str, Any], samples: Sequence[Sample], measures: Sequence[Measure]
) -> Iterator[dict[str, Any]]:
    arms = Arms(config)
    for measure in measures:
        if measure.aggregation is not None:
            continue
        cells, families = cells_of(samples, measure.metric), defaultdict(list)
        for cell, against, found in (
            *_against_controls(measure, cells, arms),
            *_against_base(measure, cells),
            *_odd_and_even(measure, cells),
        ):
            families[cell.arm, against].append((cell, found))
        for (arm, against), family in families.items():
            for (cell, found), corrected in zip(
                family, holm([found.difference.p for _, found in family]), strict=True
            ):
                result = found.difference
                row = Figure(measure, arm, dict(cell.axes), result.estimate, found.n, found.n_unscored).row()
                tested = {
                    "test": result.test,
                    "p": result.p,
                    "p_holm": corrected,
                    "up": result.up,
                    "down": result.down,
                }
                yield row | {"against": against} | tested


def _against_controls(measure: Measure, cells: Sequence[Cell], arms: Arms) -> _Found:
    for cell in cells:
        clean = clean_of(cell, cells)
        if clean is not None:
            effect = contrast(measure, [(1, cell), (-1, clean)])
            yield cell, "clean", effect
            if arms.is_direction(cell) and (random := arms.random_cells(cell, cells)):
                changes = changes_by_direction(random, clean, partial(_change, measure.metric))
                clusters = len({sample.cluster for sample in cell.samples})
                if found := against_random(effect.difference.estimate, clusters, changes):
                    yield cell, random[0].arm, replace(effect, difference=found.excess)
        for other in cells if cell.arm == "steered" else ():
            is_unsteered = (
                other.axes["layer"] is None and other.axes["adapter_scale"] == cell.axes["adapter_scale"]
            )
            is_done = other.arm in ("steered", "clean") or (clean is not None and arms.is_random(other))
            if not is_done and (is_unsteered or other.agrees_with(cell)):
                yield cell, other.arm, contrast(measure, [(1, cell), (-1, other)])


def _change(metric: str, own: Sample, clean: Sample) -> float | None:
    first, second = own.scores[metric], clean.scores[metric]
    return None if first is None or second is None else float(first - second)


def _against_base(measure: Measure, cells: Sequence[Cell]) -> _Found:
    """Each adapted cell against the base model's, and then their means over the strengths that steer."""
    sweeps = defaultdict(list)
    by_setting = {_setting(cell): cell for cell in cells}
    for cell in cells:
        if cell.axes["adapter_scale"] and (base := by_setting.get(_setting(cell, adapter_scale=0))):
            yield cell, "base", contrast(measure, [(1, cell), (-1, base)])
            if cell.axes["strength"]:
                sweeps[_setting(cell, strength=None)].append((cell, base))
    for (arm, axes), pairs in sweeps.items():
        if len(pairs) > 1:
            terms = [
                (sign / len(pairs), cell) for pair in pairs for sign, cell in zip((1, -1), pair, strict=True)
            ]
            yield Cell(arm, dict(axes)), "base", contrast(measure, terms)


def _odd_and_even(measure: Measure, cells: Sequence[Cell]) -> _Found:
    """The part of an effect that follows the sign of the strength, and the part that ignores it."""
    by_setting = {_setting(cell): cell for cell in cells}
    for cell in cells:
        strength = cell.axes["strength"]
        if strength > 0 and (mirror := by_setting.get(_setting(cell, strength=-strength))):
            yield cell, "odd", contrast(measure, [(0.5, cell), (-0.5, mirror)])
            if clean := clean_of(cell, cells):
                yield cell, "even", contrast(measure, [(0.5, cell), (0.5, mirror), (-1, clean)])


def _setting(cell: Cell, **changes: Any) -> tuple[str, tuple[tuple[str, Any], ...]]:
    return cell.arm, tuple({**cell.axes, **changes}.items())
