"""A task's analyses, run together at each stage. What one returns is checked before it is used."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steering_harness.analyses.loading import ANALYSES, LoadedAnalysis, load_analysis, reads_scores
from steering_harness.base.errors import InputError, about
from steering_harness.files.definition import Definition
from steering_harness.files.yaml_values import Place
from steering_harness.results.axes import Axes, AxisValue
from steering_harness.results.configs import TaskConfig
from steering_harness.results.estimates import MetricEstimate, MetricSpec, PairedDifference, with_suffix
from steering_harness.results.findings import Verdict
from steering_harness.results.samples import SAMPLE_FIELDS, Counted, Sample
from steering_harness.summary.statistic import Statistic
from steering_harness.tasks.task import Task

if TYPE_CHECKING:
    from steering_harness.analyses.context import AnalysisContext
    from steering_harness.engine.engine import Engine
    from steering_harness.trials.interventions.vector_inputs import VectorInputs
    from steering_harness.trials.planning import ArmPlan, Trial
    from steering_harness.trials.preparing import PreparedTask


_Figure = tuple[str, str, Axes]
"""A metric, an arm and a condition."""
_NO_AXES = {*SAMPLE_FIELDS, *PairedDifference.model_fields, *Verdict.model_fields}


@dataclass(frozen=True)
class TaskAnalyses:
    members: Sequence[LoadedAnalysis]

    @staticmethod
    def checked(task: Task, metrics: Sequence[str]) -> TaskAnalyses:
        """Loaded from the task's file, and held against its keys."""
        definition, members = task.definition, []
        for index, entry in enumerate(task.spec.analyses):
            place = definition.place("analyses", index)
            with about(place):
                plugin = ANALYSES.resolve(ANALYSES.checked(entry.analysis))
            places = {
                path[2:]: own for path, own in definition.places.items() if path[:2] == ("analyses", index)
            }
            members.append(load_analysis(plugin, Definition(entry.options, {(): place, **places})))
        analyses = TaskAnalyses(members)
        metrics = [*metrics, *(spec.name for spec in analyses.metrics_added())]
        for index, member in enumerate(members):
            with about(definition.place("analyses", index)), member.running() as analysis:
                analysis.check(task, metrics)
        with about(definition.place("analyses")):
            analyses.check_subset_names(metrics)
        return analyses

    @staticmethod
    def recorded(config: TaskConfig) -> TaskAnalyses:
        """Those of a saved run that read its scores. A results file can name only installed code."""
        members = []
        for entry in config.analyses:
            name = entry.analysis.partition(" ")[0]
            plugin = None if name == "!function" else ANALYSES.resolve(name)
            if plugin is None or plugin.recorded != entry.analysis:
                fault = "has been edited since" if plugin else "is not imported on a results file's word"
                raise InputError(
                    f"its analysis {entry.analysis} {fault}. "
                    "Run the task again with --judge, which takes its replies from the cache"
                )
            if reads_scores(plugin.value):
                members.append(
                    load_analysis(plugin, Definition(entry.options, {(): Place(str(plugin), Path())}))
                )
        return TaskAnalyses(members)

    @property
    def need_fitting(self) -> bool:
        return any(member.analysis.needs_fitting for member in self.members)

    def metrics_read(self) -> list[str]:
        return [name for member in self.members for name in member.analysis.metrics_read()]

    def metrics_added(self) -> list[MetricSpec]:
        return [spec for member in self.members for spec in member.analysis.metrics_added()]

    def figure_names(self) -> list[str]:
        return [name for member in self.members for name in member.analysis.figure_names()]

    def check_subset_names(self, metrics: Collection[str]) -> None:
        taken = set(metrics)
        for member, suffix in self._subsets():
            for name in (with_suffix(metric, suffix) for metric in metrics):
                if name in taken:
                    raise InputError(
                        f"{member.plugin.name}: {name} would be reported twice; choose another `name`"
                    )
                taken.add(name)

    def prepare(self, task: PreparedTask, inputs: VectorInputs) -> None:
        for member in self.members:
            with member.running() as analysis:
                analysis.prepare(task, inputs)

    def check_plans(self, plans: Sequence[ArmPlan], engine: Engine) -> None:
        for member in self.members:
            with member.running() as analysis:
                analysis.check_plans(plans, engine)

    def fitting_passes(self, plan: ArmPlan, engine: Engine) -> int:
        return sum(member.analysis.fitting_passes(plan, engine) for member in self.members)

    def annotated(
        self, trials: Sequence[Trial], samples: Sequence[Sample], engine: Engine
    ) -> Sequence[Sample]:
        for member in self.members:
            with member.running() as analysis:
                annotated = _in_place_of(samples, analysis.annotate(trials, samples, engine))
                for before, after in zip(samples, annotated, strict=True) if annotated is not samples else ():
                    _refuse_taken(
                        name for name, _ in _changes(before.scores, after.scores) if name in before.scores
                    )
            samples = annotated
        return samples

    def collected(self, contexts: Iterable[AnalysisContext], beside: Sequence[Sample]) -> list[Sample]:
        """Scores of one name under one condition are averaged, so they must all come from one source."""
        samples = []
        sources: dict[_Figure, object] = {
            (n, each.arm, each.axes): None for each in beside for n in each.scores
        }
        for context in contexts:
            for member in self.members:
                with member.running() as analysis:
                    in_parts = {spec.name for spec in analysis.metrics_added() if spec.aggregation}
                    samples += (own := [_checked(sample, in_parts) for sample in analysis.collect(context)])
                    _claim(sources, member, ((n, each.arm, each.axes) for each in own for n in each.scores))
        return samples

    def measured(
        self, plans: Sequence[ArmPlan], trials: Sequence[Trial], engine: Engine
    ) -> list[MetricEstimate]:
        estimates: list[MetricEstimate] = []
        for member in self.members:
            with member.running() as analysis:
                estimates += map(_checked_estimate, analysis.measure(plans, trials, engine))
        return [each.changed(task=plans[0].task, entry=None) for each in estimates]

    def counted(self, samples: Sequence[Sample]) -> Sequence[Sample]:
        """With a note in each of how the figures count it, where that is not as it was scored."""
        masked = samples
        for member in self.members:
            with member.running() as analysis:
                masked = _in_place_of(masked, analysis.mask(masked))
        subsets = []
        for member, suffix in self._subsets():
            with member.running() as analysis:
                subsets.append(
                    [suffix * bool(is_in) for is_in, _ in zip(analysis.subset(masked), masked, strict=True)]
                )
        if masked is samples and not subsets:
            return samples
        return [
            _with_counted(sample, own, filter(None, suffixes))
            for sample, own, *suffixes in zip(samples, masked, *subsets, strict=True)
        ]

    def with_subsets(self, specs: Sequence[MetricSpec]) -> list[MetricSpec]:
        repeated = (
            spec.changed(name=with_suffix(spec.name, suffix))
            for _, suffix in self._subsets()
            for spec in specs
        )
        return [*specs, *repeated]

    def summarise(
        self, samples: Sequence[Sample], statistics: Sequence[Statistic]
    ) -> Iterator[MetricEstimate]:
        of_task = {statistic.name for statistic in statistics}
        sources: dict[_Figure, object] = {}
        for member in self.members:
            with member.running() as analysis:
                estimates = list(map(_checked_estimate, analysis.summarise(samples, statistics)))
                _refuse_taken(each.metric for each in estimates if each.metric in of_task)
                _claim(sources, member, ((each.metric, each.arm, each.axes) for each in estimates))
            yield from estimates

    def _subsets(self) -> list[tuple[LoadedAnalysis, str]]:
        return [(member, f"_if_{name}") for member in self.members if (name := member.analysis.subset_name())]


def _refuse_taken(names: Iterable[str]) -> None:
    for name in names:
        raise InputError(f"the task has a metric {name} already: give this one another name")


def _claim(sources: dict[_Figure, object], source: object, figures: Iterable[_Figure]) -> None:
    _refuse_taken(figure[0] for figure in figures if sources.setdefault(figure, source) is not source)


def _with_counted(sample: Sample, masked: Sample, subset_suffixes: Iterable[str]) -> Sample:
    scores = dict(_changes(sample.scores, masked.scores))
    scores |= {
        with_suffix(name, suffix): score
        for suffix in subset_suffixes
        for name, score in masked.scores.items()
    }
    reasons = dict(_changes(sample.reasons, masked.reasons))
    return replace(sample, counted=Counted(scores, reasons)) if scores or reasons else sample


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    return ((name, value) for name, value in after.items() if name not in before or before[name] is not value)


def _in_place_of(samples: Sequence[Sample], returned: Iterable[Sample]) -> Sequence[Sample]:
    if returned is samples:
        return samples
    own = list(returned)
    if [getattr(each, "trial", None) for each in own] != [each.trial for each in samples]:
        raise InputError(
            f"it must return each of the {len(samples)} samples that it was given, in their order"
        )
    for before, after in zip(samples, own, strict=True):
        _check_scores(_changes(before.scores, after.scores) if after is not before else ())
    return own


def _checked(sample: object, in_parts: Collection[str]) -> Sample:
    if not isinstance(sample, Sample):
        raise InputError(f"it must give samples, not {sample!r:.60}")
    # One from `run_as` has the task's own scores, which may be in parts too.
    _check_scores(
        each for each in sample.scores.items() if each[0] not in in_parts and not sample.is_answered
    )
    _check_axes(sample.axes)
    return sample


def _check_axes(axes: Axes) -> None:
    for name, value in axes.items():
        if name in _NO_AXES:
            raise InputError(f"an axis cannot be named {name}, which is a field of results")
        if not isinstance(value, AxisValue) or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"the axis {name} must be a finite number or text, not {value!r:.60}")


def _check_scores(scores: Iterable[tuple[str, Any]]) -> None:
    for name, score in scores:
        if score is not None and not (isinstance(score, int | float) and math.isfinite(score)):
            raise InputError(f"it gave {score!r:.60} for {name}. A score is a finite number, or None")


def _checked_estimate(estimate: object) -> MetricEstimate:
    if not isinstance(estimate, MetricEstimate):
        raise InputError(f"it must give estimates, not {estimate!r:.60}")
    _check_scores((estimate.metric, each) for each in (estimate.value, estimate.ci_low, estimate.ci_high))
    _check_axes(estimate.axes)
    return estimate
