"""What a results file says of where its figures came from."""

from typing import Any

from steering_harness.results.record import AtCondition, Record


class JudgeRecord(Record):
    hash: str
    config: dict[str, Any]
    model: dict[str, Any] | None
    usage: dict[str, int]
    """`queries`, `cached` and `failed`, and any requests and tokens."""
    first_failure: str | None


class AdapterRecord(Record):
    name: str
    hash: str


class AdapterTraining(Record):
    model: str
    model_revision: str
    layer: int
    positions: str
    prompt_format: str
    provenance: dict[str, Any]


class ModelRecord(Record):
    name: str
    revision: str
    adapter: AdapterRecord | None
    training: AdapterTraining | None
    has_adapter: bool
    """True also where a loaded model brought its own."""
    dtype: str
    device: str
    blocks: int
    chat_template: Any
    template_date: str | None = None
    args: dict[str, Any]


class Invocation(Record):
    date: str
    tasks: list[str]
    command: str | None = None
    """None where objects were passed in, which no command can name."""
    batch_size: int | None
    seed: int
    fewshot_seed: int
    dataset_mirror: bool
    dataset_files: dict[str, str]
    requests_computed: int
    seconds_per_watched_reply: float | None
    seconds_per_verdict: dict[str, float]
    processes: int = 1
    why_not_sharing: str | None


class DocumentCounts(Record):
    original: int
    effective: int
    trained: int
    """Left out because the adapter was trained on them."""
    rows: int
    """Lines of the samples file."""


class TaskHashes(Record):
    documents: str
    prompts: str
    vectors: str


class UnreachedCondition(AtCondition):
    """One whose strength could not be calibrated."""

    task: str
