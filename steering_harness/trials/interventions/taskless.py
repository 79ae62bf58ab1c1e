"""One steering setting with no task around it, for `vectors extract`, `SteeredLM` and reading states."""

from collections.abc import Sequence
from pathlib import Path

from steering_harness.base.errors import InputError
from steering_harness.engine.engine import Engine
from steering_harness.files.catalog import Catalog
from steering_harness.files.definition import Definition
from steering_harness.files.documents import Datasets, Document
from steering_harness.files.tables import Row
from steering_harness.files.yaml_values import Place
from steering_harness.steering.intervention import Intervention
from steering_harness.tasks.conditions import Condition
from steering_harness.tasks.overrides import Override
from steering_harness.tasks.reading import DocumentReader
from steering_harness.tasks.task import load_task
from steering_harness.trials.interventions.arms import ArmInterventions, states_for
from steering_harness.trials.interventions.builder import InterventionBuilder
from steering_harness.trials.interventions.example_writer import ExampleWriter
from steering_harness.trials.interventions.vector_inputs import VectorInputs
from steering_harness.trials.interventions.writer_model import WriterModel
from steering_harness.trials.planning import conditions_on
from steering_harness.trials.preparing import PreparedArm

_EMPTY_TASK = Definition(
    {"task": "steering", "dataset_path": "none/none", "doc_to_text": ""}, {(): Place("options", Path())}
)


class TasklessSteering:
    """Read and checked without a model. `fields` fill a recipe's templates, as a document's would."""

    def __init__(
        self,
        overrides: Sequence[Override],
        catalog: Catalog,
        datasets: Datasets,
        seed: int,
        writer: WriterModel,
        fields: Row | None = None,
    ) -> None:
        (arm,) = load_task(_EMPTY_TASK, overrides, catalog).arms
        self.steering, self._writer, self._seed = arm.steering, writer, seed
        self._documents = [Document(0, fields or {}, "")]
        inputs = VectorInputs(datasets, seed)
        self._arm = PreparedArm(
            arm,
            DocumentReader(arm.spec, []),
            [],
            inputs.of(arm, self._documents),
            inputs.calibration(arm.steering, []),
        )

    def on(self, engine: Engine) -> tuple[Condition, Intervention | None]:
        conditions = conditions_on(engine, self._arm.arm)
        if len(conditions) > 1:
            raise InputError(
                "give one setting here, not a sweep. Several layers at once are written 10-14 or 10+14"
            )
        builder = InterventionBuilder(self._arm, conditions, engine, self._seed) if self.steering else None
        arm = ArmInterventions(self._arm, builder, self._seed)
        ((condition, (assignment,)),) = arm.interventions(
            conditions,
            self._documents,
            [(0, None)],
            states_for([arm], engine, ExampleWriter(engine, self._writer)),
        )
        return condition, assignment.intervention
