"""Everything that a task needs apart from a model, read and checked: judges, documents and vector inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from steering_harness.errors import InputError, about, unknown
from steering_harness.files.catalog import Catalog
from steering_harness.files.functions import Function
from steering_harness.files.tables import Row
from steering_harness.judges.load import load_judge
from steering_harness.judges.protocol import Judge
from steering_harness.run.vector_inputs import VectorInput, VectorInputs
from steering_harness.tasks.documents import Datasets, Document, choose_documents
from steering_harness.tasks.metrics import Metrics, check_aggregates, metrics_of
from steering_harness.tasks.reading import Reader, fields_used
from steering_harness.tasks.schema import TaskSpec
from steering_harness.tasks.selection import Arm, Selection, Task


@dataclass(frozen=True, eq=False)
class ArmMaterial:
    arm: Arm
    reader: Reader
    examples: Sequence[Row]
    """The pool of few-shot examples."""
    vector_inputs: list[VectorInput]
    """One a document, or none in a clean arm."""


@dataclass(frozen=True, eq=False)
class Material:
    task: Task
    judges: dict[str, Judge]
    metrics: Metrics
    documents: list[Document]
    rows: Sequence[Row]
    """The whole scored split."""
    arms: list[ArmMaterial]

    def cluster(self, document: Document) -> str:
        field = self.task.spec.cluster_by
        return document.identity if field is None else f"{field}={document.fields[field]}"


class Materials:
    """Prepares tasks, reading each dataset, judge and vector file once."""

    def __init__(
        self, catalog: Catalog, datasets: Datasets, seed: int, more_judges: Sequence[str] = ()
    ) -> None:
        self._catalog, self._datasets, self._seed = catalog, datasets, seed
        self._vector_inputs = VectorInputs(datasets, seed)
        self._judges = {name: load_judge(catalog.get("judge", name)) for name in more_judges}
        self._more_judges = more_judges

    def _scoring(self, task: Task) -> tuple[dict[str, Judge], Metrics]:
        """The part that needs no data."""
        spec = task.spec
        for name in spec.judges:
            if name not in self._judges:
                with about(task.definition.place("judges")):
                    self._judges[name] = load_judge(self._catalog.get("judge", name))
        names = [*spec.judges, *(self._more_judges if spec.output_type == "generate_until" else ())]
        judges = {name: self._judges[name] for name in names}
        offered = {
            name: [
                m
                for m in judge.metrics
                if spec.doc_to_target is not None or m not in judge.metrics_needing_target
            ]
            for name, judge in judges.items()
        }
        for index, entry in enumerate(spec.metric_list or []):
            if any(
                entry.metric in judges[name].metrics and entry.metric not in offered[name] for name in judges
            ):
                raise InputError(
                    f"{task.definition.place('metric_list', index)}: {entry.metric} needs doc_to_target"
                )
        return judges, metrics_of(task, offered)

    def prepare_all(self, selection: Selection) -> list[Material]:
        self.check_metrics(selection)
        return [self.prepare(task) for task in selection.tasks.values()]

    def check_metrics(self, selection: Selection) -> None:
        metrics = {task: self._scoring(task)[1] for task in selection.tasks.values()}
        for group in selection.groups.values():
            check_aggregates(group, metrics)
        if self._more_judges and not any(each.judged for each in metrics.values()):
            raise InputError("--judge reads replies, but none of these tasks generates any")

    def prepare(self, task: Task) -> Material:
        judges, metrics = self._scoring(task)
        spec = task.spec
        with about(f"task {task.name}"):
            wanted = {name for arm in task.arms for name in fields_used(arm.spec)}
            rows = self._datasets.rows(spec, spec.scored_split, wanted)
            documents = choose_documents(spec, rows, self._seed)
            for document in documents:
                _check_cluster(spec, document)
            arms = [self._prepare_arm(arm, rows, documents, wanted) for arm in task.arms]
        return Material(task, judges, metrics, documents, rows, arms)

    def _prepare_arm(
        self, arm: Arm, rows: Sequence[Row], documents: list[Document], wanted: set[str]
    ) -> ArmMaterial:
        reader = Reader(arm.spec, rows)
        for document in documents:
            with about(document):
                reader.check(document.fields)
        examples = self._examples(arm.spec, wanted)
        return ArmMaterial(arm, reader, examples, self._vector_inputs.of(arm, documents))

    def _examples(self, spec: TaskSpec, wanted: set[str]) -> Sequence[Row]:
        if not spec.num_fewshot:
            return []
        listed = spec.fewshot_config.samples
        pool: Sequence[Row]
        if spec.example_split is None:
            pool = listed() if isinstance(listed, Function) else listed or []
        else:
            pool = self._datasets.rows(spec, spec.example_split, wanted)
        available = len(pool) - (spec.example_split == spec.scored_split)
        if available < spec.num_fewshot:
            raise InputError(
                f"num_fewshot is {spec.num_fewshot}, but there are {available} examples to draw from"
            )
        return pool


def _check_cluster(spec: TaskSpec, document: Document) -> None:
    if spec.cluster_by is not None:
        if spec.cluster_by not in document.fields:
            raise InputError(f"{document}: cluster_by: {unknown('field', spec.cluster_by, document.fields)}")
        if document.fields[spec.cluster_by] in (None, ""):
            raise InputError(f"{document}: cluster_by: the field {spec.cluster_by!r} is empty")
