"""`where_clean` and `unless_clean`: which scores a task's figures count. They work on copies of samples."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from steering_harness.base.errors import InputError
from steering_harness.results.metric_spec import MetricSpec, with_suffix
from steering_harness.results.samples import Row, Sample

UNLESS_CLEAN, WHERE_CLEAN = "unless_clean", "where_clean"


def masked(config: Row, samples: Sequence[Sample]) -> Sequence[Sample]:
    """One task's samples as its figures count them. Whatever reads scores beside figures starts here."""
    samples = as_judged(config, samples)
    for analysis in _analyses(config, UNLESS_CLEAN):
        samples = _unless_clean(analysis, samples)
    if subsets := _analyses(config, WHERE_CLEAN):
        samples = _where_clean(subsets, samples)
    return samples


def masked_run(results: Row, samples: Mapping[str, Sequence[Sample]]) -> dict[str, Sequence[Sample]]:
    return {task: masked(results["configs"][task], own) for task, own in samples.items()}


def is_left_out(sample: Sample, metric: str) -> bool:
    """Of a masked sample: whether it lacks this score by the task's design, and not by a failure."""
    return not {UNLESS_CLEAN, UNLESS_CLEAN + _judge_suffix(metric)}.isdisjoint(sample.reasons)


def as_judged(config: Row, samples: Sequence[Sample]) -> Sequence[Sample]:
    """Without what the masks add, which samples of the first release hold."""
    subsets = _analyses(config, WHERE_CLEAN)
    if not subsets and not _analyses(config, UNLESS_CLEAN):
        return samples
    names = {name for sample in samples for name in sample.scores}
    added = {subset_name(name, subset) for name in names for subset in subsets}

    def unmasked(sample: Sample) -> Sample:
        reasons = {key: text for key, text in sample.reasons.items() if key.split(":")[0] != UNLESS_CLEAN}
        if len(reasons) == len(sample.reasons) and added.isdisjoint(sample.scores):
            return sample
        scores = {name: score for name, score in sample.scores.items() if name not in added}
        return replace(sample, scores=scores, reasons=reasons)

    return list(map(unmasked, samples))


def with_subsets(config: Row, metric_specs: Sequence[MetricSpec]) -> list[MetricSpec]:
    repeated = (
        replace(
            metric_spec,
            name=subset_name(metric_spec.name, subset),
            metric=subset_name(metric_spec.metric, subset),
        )
        for subset in _analyses(config, WHERE_CLEAN)
        for metric_spec in metric_specs
    )
    return [*metric_specs, *repeated]


def subset_name(metric: str, analysis: Row) -> str:
    return with_suffix(metric, f"_if_{analysis['name']}")


def check_subset_names(analyses: Iterable[Row], metrics: Collection[str]) -> None:
    taken = set(metrics)
    for analysis in (each for each in analyses if each["analysis"] == WHERE_CLEAN):
        for name in (subset_name(metric, analysis) for metric in metrics):
            if name in taken:
                raise InputError(f"{WHERE_CLEAN}: {name} would be reported twice; choose another `name`")
            taken.add(name)


def _analyses(config: Row, kind: str) -> list[Row]:
    return [analysis for analysis in config["analyses"] if analysis["analysis"] == kind]


def _where_clean(subsets: Sequence[Row], samples: Sequence[Sample]) -> list[Sample]:
    """Repeats each score as `METRIC_if_NAME` for the documents on which the clean model scores 1."""
    # A cluster, such as one question in two orders, counts whole or not at all.
    cluster_of = {}
    passed: dict[tuple[str, float | None], Sequence[Row]] = {}
    for clean in (sample for sample in samples if sample.arm == "clean"):
        cluster_of[clean.doc_id] = clean.cluster
        key = clean.cluster, clean.axes["adapter_scale"]
        passed[key] = [each for each in passed.get(key, subsets) if clean.scores.get(each["metric"]) == 1]

    def repeated(sample: Sample) -> Sample:
        own = passed.get((cluster_of[sample.doc_id], sample.axes["adapter_scale"]), [])
        added = {subset_name(name, each): score for each in own for name, score in sample.scores.items()}
        return replace(sample, scores=sample.scores | added) if added else sample

    return list(map(repeated, samples))


def _unless_clean(analysis: Row, samples: Sequence[Sample]) -> list[Sample]:
    """Steering cannot bring about what is already there, so such a document is unscored in the other arms.

    A second judge's scores, named `METRIC:JUDGE`, also follow that judge's own view of the clean reply.
    """
    cleans: dict[tuple[int, float | None], dict[int, Sample]] = defaultdict(dict)
    for clean in (sample for sample in samples if sample.arm == "clean"):
        cleans[clean.doc_id, clean.axes["adapter_scale"]][clean.repeat] = clean
    names = {name for sample in samples if sample.arm == "clean" for name in sample.scores}
    deciding = {}
    for suffix in sorted({*map(_judge_suffix, names), ""}):
        wanted = [each + suffix for each in (analysis["metric"], analysis.get("otherwise")) if each]
        if metric := next((name for name in wanted if name in names), None):
            deciding[suffix] = metric

    def left_out(sample: Sample) -> Sample:
        repeats = cleans[sample.doc_id, sample.axes["adapter_scale"]]
        # A clean arm with fewer repeats, such as one greedy reply, stands beside the others with all it has.
        partners = [repeats[sample.repeat]] if sample.repeat in repeats else repeats.values()
        for suffix, metric in deciding.items():
            scores = [partner.scores[metric] for partner in partners] or [None]
            if any(score != 0 for score in scores):
                state = "is unscored on" if None in scores else "already scores"
                sample = replace(
                    sample,
                    scores=sample.scores | {name: None for name in sample.scores if name.endswith(suffix)},
                    reasons=sample.reasons | {UNLESS_CLEAN + suffix: f"the clean reply {state} {metric}"},
                )
        return sample

    return [sample if sample.arm == "clean" else left_out(sample) for sample in samples]


def _judge_suffix(metric: str) -> str:
    return "".join(metric.partition(":")[1:])
