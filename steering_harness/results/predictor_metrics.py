"""A predictor's `metrics.json`: its records, and how to find it among saved runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from steering_harness.base.errors import InputError
from steering_harness.files.publishing import public_record, redacted_record
from steering_harness.results.estimates import Interval
from steering_harness.results.reading import checking, latest_runs, read_versioned, results_files
from steering_harness.results.record import Record
from steering_harness.results.run_record import FORMAT_VERSION, RunRecord

METRICS_FILE = "metrics.json"

Cost = Literal["decoded_tokens", "token_passes", "judge_calls"]


class KnownInterval(Interval):
    value: float


class ClassifierScore(Record):
    """Of the predictor or a baseline, on the test prompts of the seen or the unseen concepts."""

    model: str
    concepts: str
    macro_f1: KnownInterval
    predictor_lead: Interval | None
    confusion: list[list[int]]
    """By label, and then by prediction."""
    n: int
    n_concepts: int
    n_prompts: int


Shares = Annotated[dict[str, float], Field(min_length=1)]


class FeatureImportance(Record):
    """Shares of the trees' total gain, by each way of grouping the features."""

    token: Shares
    layer: Shares
    family: Shares
    measure: Shares

    @property
    def by_grouping(self) -> dict[str, dict[str, float]]:
        return {name: getattr(self, name) for name in type(self).model_fields}


class StrategyScore(Record):
    """One strategy's success and mean costs, over the test searches."""

    concepts: str
    strategy: str
    k: int | None
    threshold: float | None
    recommended: bool
    n: int
    success: KnownInterval
    successes_kept: Interval
    share_of_tokens: Interval
    decoded_tokens: float | None
    token_passes: float | None
    judge_calls: float | None
    seconds: float | None


class RankedSetting(Record):
    strategy: ClassVar[str] = "ranked"
    k: int | None
    threshold: float | None


class EqualCostMatch(Record):
    """A rival strategy, against the setting of ranked search that costs no more."""

    concepts: str
    cost: Cost
    strategy: str
    k: int | None
    threshold: float | None
    ranked: RankedSetting | None
    """None if no setting is as cheap."""
    success_difference: Interval | None = None
    cost_ratio: Interval | None = None


class SearchComparison(Record):
    strengths: int
    """How many the grid has."""
    mean_reply_tokens: float
    floor: float
    """The least share of the grid's tokens that ranked search can cost."""
    points: list[StrategyScore]
    at_equal_cost: list[EqualCostMatch]

    @property
    def on_all_concepts(self) -> list[StrategyScore]:
        return [point for point in self.points if point.concepts == "all"]


class FeatureSettings(Record):
    """What features were measured on. A predictor works only where all of this is the same."""

    replay: Literal["exact", "study"]
    """The study's replay tokenises the text anew, without its chat template, so its features differ."""
    model: str
    revision: str | None = None
    adapter: str | None = None
    adapter_scale: float | None = None
    layer: int
    operator: str = "add"
    scale: str = "raw"
    positions: str = "all"
    tokens: tuple[int, ...] = Field(min_length=2)
    layers: tuple[int, ...] = Field(min_length=2)


class LabellingJudge(Record):
    name: str
    hash: str
    model: dict[str, Any] | None


class RunSource(Record):
    """A task of a saved run, which gave features and labels."""

    task: str
    version: Any
    documents: str
    limit: int | float | None
    judge: LabellingJudge
    steering: str
    """A hash of the steering and decoding, less the layer and the strengths."""
    strengths: list[float] | dict[str, Any]
    generation: dict[str, Any]
    method: str | None
    """The one that was asked for."""
    mirror: bool
    command: str | None
    methods: list[str | None]


class StudyFileSource(Record):
    file: str
    documents: str
    method: str


def _source_form(source: Any) -> str:
    """So that a fault is explained for the form that was meant."""
    return "[file]" if "file" in (dict(source) if isinstance(source, dict | Record) else ()) else "[run]"


Source = Annotated[
    Annotated[RunSource, Tag("[run]")] | Annotated[StudyFileSource, Tag("[file]")],
    Discriminator(_source_form),
]


class PredictorMetrics(Record):
    format_version: int
    macro_f1: dict[str, dict[str, float | None]]
    """By model, and then by concepts."""
    classes: list[str]
    figures: list[ClassifierScore] = Field(min_length=1)
    importance: FeatureImportance
    search: SearchComparison | None
    features: FeatureSettings
    settings: dict[str, dict[str, Any]]
    """XGBoost's, by model."""
    date: str
    seed: int
    sources: list[Source] = Field(min_length=1)
    command: str | None = None

    @model_validator(mode="after")
    def _confusions_fit(self) -> Self:
        for figure in self.figures:
            if {len(figure.confusion), *map(len, figure.confusion)} != {len(self.classes)}:
                raise ValueError("a confusion matrix needs a row and a column for each class")
        return self

    @property
    def run_sources(self) -> list[RunSource]:
        return [source for source in self.sources if isinstance(source, RunSource)]

    def published(self) -> "PredictorMetrics":
        """With no secret, and each file or folder under its bare name."""
        provenance = self.model_dump(include={"features", "sources", "command"}, exclude_unset=True)
        return self.model_validate(dict(self) | public_record(provenance))


def saved_runs_and_metrics(places: Iterable[Path]) -> dict[Path, RunRecord | PredictorMetrics]:
    """The files named, and those under the folders named, less any run that a rescored one replaces."""
    saved: dict[Path, RunRecord | PredictorMetrics] = {}
    for place in places:
        if not (files := sorted({*results_files(place), *place.rglob("metrics*.json")})):
            raise InputError(f"{place} holds no results_*.json or metrics*.json")
        metrics = {path: found for path in files if (found := _metrics_in(path))}
        own = metrics | latest_runs([path for path in files if path not in metrics])
        saved |= {path: own[path] for path in files if path in own}
    return saved


def _metrics_in(path: Path) -> PredictorMetrics | None:
    """Any other name may be a run's or a predictor's, since users choose both."""
    if path.name.startswith("results_"):
        return None
    saved = read_versioned(path, "results", FORMAT_VERSION)
    if "macro_f1" not in saved:
        return None
    with checking(path, saved := redacted_record(saved)):
        return PredictorMetrics.model_validate(saved)
