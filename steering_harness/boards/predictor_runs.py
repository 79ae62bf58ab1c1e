"""A predictor's metrics as a board sees them: as figures of the task that it was trained on."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.boards.runs import (
    FROM_A_MIRROR,
    BoardRun,
    EvaluationProtocol,
    RowModel,
    RunFigure,
    versioned,
)
from steering_harness.reports.facts import judge_text
from steering_harness.reports.predictor_report import predictor_facts
from steering_harness.results.axes import Axes
from steering_harness.results.estimates import Interval
from steering_harness.results.predictor_metrics import ClassifierScore, PredictorMetrics, StrategyScore

_OF_SOURCES = "version", "documents", "limit", "judge", "steering", "strengths", "method"


class PredictorRun(BoardRun):
    def __init__(self, metrics: PredictorMetrics) -> None:
        self._metrics, self._public = metrics, metrics.published()
        self.date, self.seed = metrics.date, metrics.seed
        self.facts = predictor_facts(self._public) | {"Date": metrics.date}
        self.axis_names = self._axes = Axes(layer=metrics.features.layer)
        features = self._public.features
        adapter = features.adapter and {"name": _adapter_name(features.adapter), "hash": features.adapter}
        model = {"name": features.model, "revision": features.revision, "adapter": adapter, "dtype": None}
        self.identity = digest(model, self.facts, None)

    def provenance(self) -> dict[str, Any]:
        keys = {"format_version", "features", "settings", "seed", "sources"}
        return self._public.model_dump(include=keys, exclude_unset=True)

    def has(self, subject: str) -> bool:
        return any(source.task == subject for source in self._metrics.run_sources[-1:])

    def figures(self, subject: str, metric: str, against: str | None) -> list[RunFigure]:
        found = self._all_figures() if self.has(subject) and against is None else ()
        return [figure for name, figure in found if name == metric]

    def _all_figures(self) -> Iterator[tuple[str, RunFigure]]:
        def figure(score: ClassifierScore | StrategyScore, arm: str, interval: Interval) -> RunFigure:
            labels = self._axes | {"arm": arm, "concepts": score.concepts}
            return RunFigure(self._axes, interval, score.n, None, labels)

        for score in self._metrics.figures:
            yield "macro_f1", figure(score, score.model, score.macro_f1)
        for point in self._metrics.search.points if self._metrics.search else ():
            if point.recommended or point.strategy == "exhaustive":
                yield "success", figure(point, point.strategy, point.success)
                yield "successes_kept", figure(point, point.strategy, point.successes_kept)
                yield "share_of_tokens", figure(point, point.strategy, point.share_of_tokens)

    def model(self, with_adapter: bool) -> RowModel:
        features = self._public.features
        label = (
            f"{features.model} + {_adapter_name(features.adapter)}" if features.adapter else features.model
        )
        return RowModel(label, features.revision, features.adapter)

    def settings(self, subject: str) -> list[dict[str, Any]]:
        return []

    def protocol(self, subject: str, metrics: Collection[str], free: Sequence[str]) -> EvaluationProtocol:
        sources = [source.as_saved() for source in self._metrics.run_sources]
        terms = {key: digest([source[key] for source in sources]) for key in _OF_SOURCES}
        # The seed decides which prompts are tested on.
        terms |= {"seed": digest(self.seed), "tokens": digest(self._metrics.features.tokens)}
        last = self._public.run_sources[-1]
        subset = [f"a limit of {last.limit} documents"] * bool(last.limit) + [FROM_A_MIRROR] * last.mirror
        description = f"{versioned(subject, last.version)}; judge {judge_text(last.judge.name, last.judge)}"
        return EvaluationProtocol(terms, description, ", and ".join(subset))


def _adapter_name(adapter_hash: str) -> str:
    return f"adapter {adapter_hash[:8]}"
