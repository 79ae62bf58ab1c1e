"""The `classifier` type of judge: a Hugging Face text-classification or zero-shot model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from steering_harness.base.errors import InputError, unknown
from steering_harness.base.progress import progress_bar
from steering_harness.base.schema import Name, Schema, fault_at
from steering_harness.files.templates import render, variables
from steering_harness.judges.english import other_language, unread
from steering_harness.judges.protocol import Case, CaseTemplate, Judge, Judgement, JudgeSpec
from steering_harness.judges.services import Services

if TYPE_CHECKING:
    from steering_harness.judges.classifier_model import ClassifierModel

Query = tuple[str, tuple[str | None, ...]]
"""The text, and each metric's hypothesis."""

_QUERIES_A_STEP = 256


class ClassifierMetric(Schema):
    label: str | None = None
    hypothesis: CaseTemplate | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = 0.5
    absent: bool = False

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.label is None) == (self.hypothesis is None):
            raise fault_at((), "a metric needs either `label`, or `hypothesis` for a zero-shot model")
        return self

    def score(self, probability: float) -> float:
        value = probability if self.threshold is None else float(probability >= self.threshold)
        return 1 - value if self.absent else value


class ClassifierSpec(JudgeSpec):
    model: str
    revision: str | None = None
    text: CaseTemplate = "{{reply}}"
    windows: Literal["mean", "max"] = "mean"
    english_only: bool = False
    metrics: Annotated[dict[Name, ClassifierMetric], Field(min_length=1)]

    def build(self, services: Services) -> ClassifierJudge:
        return ClassifierJudge(self, services.device)


class ClassifierJudge(Judge[Query]):
    def __init__(self, spec: ClassifierSpec, device: str | None) -> None:
        self._spec, self._device = spec, device
        self.metrics = list(spec.metrics)
        self.scales = [name for name, metric in spec.metrics.items() if metric.threshold is None]
        if any("target" in variables(metric.hypothesis or "") for metric in spec.metrics.values()):
            self.metrics_needing_target = self.metrics

    def prepare(self) -> Mapping[str, Any]:
        labels = self._model.labels
        for metric in self._spec.metrics.values():
            if metric.label is not None and metric.label.casefold() not in labels:
                raise InputError(f"{self._spec.model}: {unknown('label', metric.label, labels)}")
            if metric.hypothesis is not None:
                self._model.entailment_columns()
        return {"name": self._spec.model, "revision": self._model.revision}

    def query(self, case: Case) -> Query:
        values = case.variables()
        hypotheses = [
            metric.hypothesis and render(metric.hypothesis, values) for metric in self._spec.metrics.values()
        ]
        return render(self._spec.text, values), tuple(hypotheses)

    def decide(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Judgement]]:
        ordered = []
        for query in sorted(queries, key=lambda query: -len(query[0])):
            if self._spec.english_only and (language := other_language(query[0])):
                yield query, unread(self.metrics, language)
            else:
                ordered.append(query)
        with progress_bar(f"Judging with {self._spec.judge}", len(ordered)) as advance:
            for start in range(0, len(ordered), _QUERIES_A_STEP):
                step = ordered[start : start + _QUERIES_A_STEP]
                pairs = list(dict.fromkeys((text, each) for text, hypotheses in step for each in hypotheses))
                logits = dict(zip(pairs, self._model.logits(pairs), strict=True))
                for text, hypotheses in step:
                    yield (text, hypotheses), self._judgement([logits[text, each] for each in hypotheses])
                advance(len(step))

    def _judgement(self, logits: Sequence[Any]) -> Judgement:
        scores, notes = {}, {}
        for (name, metric), by_window in zip(self._spec.metrics.items(), logits, strict=True):
            if by_window is None:
                return Judgement({}, "the hypothesis leaves no room for the text")
            probabilities = self._model.probabilities(by_window, metric.label)
            probability = float(probabilities.max() if self._spec.windows == "max" else probabilities.mean())
            if not 0 <= probability <= 1:
                return Judgement({}, "the classifier gave NaN")
            scores[name] = metric.score(probability)
            notes[metric.label or name] = probability
        return Judgement(scores, "; ".join(f"p({name})={value:.3f}" for name, value in notes.items()))

    @cached_property
    def _model(self) -> ClassifierModel:
        from steering_harness.judges.classifier_model import ClassifierModel

        return ClassifierModel(self._spec.model, self._spec.revision, self._device)


PLUGIN = ClassifierSpec
