# OLD
from typing import Any

from steering_harness.results.estimates import with_suffix
from steering_harness.results.samples import Sample

WHERE_CLEAN = "where_clean"
is_left_out = Sample.is_left_out


def masked_run(_results: Any, samples: Any) -> dict[str, list[Sample]]:
    return {task: [sample.as_counted() for sample in own] for task, own in samples.items()}


def subset_name(metric: str, analysis: Any) -> str:
    return with_suffix(metric, f"_if_{analysis['name']}")
