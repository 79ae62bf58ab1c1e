"""Every paired difference in a task with controls or an adapter, tested and corrected along its sweep."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import Sample
from steering_harness.stats.directions import against_random
from steering_harness.stats.paired import holm
from steering_harness.summary.arms import Arms, changes_by_direction
from steering_harness.summary.estimates import MetricEstimate
from steering_harness.summary.pairs import (
    ConditionSamples,
    PairedEffect,
    cells_of,
    clean_of,
    contrast,
    plain_change,
)

_Found = Iterator[tuple[ConditionSamples, str, PairedEffect]]


def differences(
    config: Mapping[str, Any], samples: Sequence[Sample], metric_specs: Sequence[MetricSpec]
) -> Iterator[dict[str, Any]]:
    for metric_spec in metric_specs:
        if metric_spec.aggregation is not None:
            continue
        cells, families = cells_of(samples, metric_spec.metric), defaultdict(list)
        for cell, against, found in (
            *_against_controls(metric_spec, cells, Arms(config, cells)),
            *_against_base(metric_spec, cells),
            *_odd_and_even(metric_spec, cells),
        ):
            families[cell.arm, against].append((cell, found))
        for (arm, against), family in families.items():
            for (cell, found), corrected in zip(
                family, holm([found.difference.p for _, found in family]), strict=True
            ):
                result = found.difference
                row = MetricEstimate(
                    metric_spec, arm, dict(cell.axes), result.estimate, found.n, found.n_unscored
                ).row()
                tested = {
                    "test": result.test,
                    "p": result.p,
                    "p_holm": corrected,
                    "up": result.up,
                    "down": result.down,
                }
                yield row | {"against": against} | tested


def _against_controls(metric_spec: MetricSpec, cells: Sequence[ConditionSamples], arms: Arms) -> _Found:
    unsteered = [cell for cell in cells if cell.axes["layer"] is None]
    by_setting = defaultdict(list)
    for cell in cells:
        by_setting[cell.setting()].append(cell)
    for cell in cells:
        done = {"steered", "clean"}
        if clean := clean_of(cell, unsteered):
            effect = contrast(metric_spec, [(1, cell), (-1, clean)])
            yield cell, "clean", effect
            for arm, random in arms.random_arms(cell).items():
                if arms.is_noise(arm):
                    # It has a fresh direction for each document, and so is paired like any other control.
                    continue
                changes = changes_by_direction(random, clean, partial(plain_change, metric_spec.metric))
                found = against_random(effect.difference.estimate, effect.difference.clusters, changes)
                if found:
                    done.add(arm)
                    yield cell, arm, replace(effect, difference=found.excess)
        on_same_weights = [
            each for each in unsteered if each.axes["adapter_scale"] == cell.axes["adapter_scale"]
        ]
        for other in (*by_setting[cell.setting()], *on_same_weights) if cell.arm == "steered" else ():
            if other.arm not in done:
                yield cell, other.arm, contrast(metric_spec, [(1, cell), (-1, other)])


def _against_base(metric_spec: MetricSpec, cells: Sequence[ConditionSamples]) -> _Found:
    """Each adapted cell against the base model's, and then their means over the strengths that steer."""
    sweeps = defaultdict(list)
    by_setting = {_setting(cell): cell for cell in cells}
    for cell in cells:
        if cell.axes["adapter_scale"] and (base := by_setting.get(_setting(cell, adapter_scale=0))):
            yield cell, "base", contrast(metric_spec, [(1, cell), (-1, base)])
            if cell.axes["strength"]:
                sweeps[_setting(cell, strength=None)].append((cell, base))
    for (arm, axes), pairs in sweeps.items():
        if len(pairs) > 1:
            terms = [
                (sign / len(pairs), cell) for pair in pairs for sign, cell in zip((1, -1), pair, strict=True)
            ]
            yield ConditionSamples(arm, dict(axes)), "base", contrast(metric_spec, terms)


def _odd_and_even(metric_spec: MetricSpec, cells: Sequence[ConditionSamples]) -> _Found:
    """The part of an effect that follows the sign of the strength, and the part that ignores it."""
    by_setting = {_setting(cell): cell for cell in cells}
    for cell in cells:
        strength = cell.axes["strength"]
        if strength > 0 and (mirror := by_setting.get(_setting(cell, strength=-strength))):
            yield cell, "odd", contrast(metric_spec, [(0.5, cell), (-0.5, mirror)])
            if clean := clean_of(cell, cells):
                yield cell, "even", contrast(metric_spec, [(0.5, cell), (0.5, mirror), (-1, clean)])


def _setting(cell: ConditionSamples, **changes: Any) -> tuple[str, tuple[tuple[str, Any], ...]]:
    return cell.arm, cell.setting(**changes)
