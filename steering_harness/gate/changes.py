"""How each figure of one task changed, on the documents that both runs have."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from steering_harness.base.hashing import digest
from steering_harness.gate.directions import higher_is_better
from steering_harness.judges.protocol import INCOHERENT
from steering_harness.reports.facts import adapter_hash
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import ACHIEVED, AXES, Row, Sample, setting_text, varying_axes
from steering_harness.stats.independent import less
from steering_harness.stats.intervals import Estimate
from steering_harness.summary.estimates import estimate_in
from steering_harness.summary.masks import is_left_out
from steering_harness.summary.pairs import ConditionSamples, contrast, pairs_of


@dataclass(frozen=True)
class TaskRun:
    """One task of one run."""

    task: str
    results: Row
    samples: Sequence[Sample]

    @property
    def layer_spec(self) -> Any:
        return (self.results["configs"][self.task]["steering"] or {}).get("layer")

    def differs_from(self, other: "TaskRun") -> list[str]:
        """With nothing listed, the two should give the very same answers."""
        own, others = self._deciding(), other._deciding()
        return [key for key in own if own[key] != others[key]]

    def _deciding(self) -> dict[str, Any]:
        model, run = self.results["model"], self.results["run"]
        return {
            "weights": (model["revision"], adapter_hash(model)),
            "dtype": model["dtype"],
            "device": model["device"].partition(":")[0],
            "seed": run["seed"],
            # Rounding follows the batch, and in half precision it is enough to change replies.
            "batch size": run["batch_size"] if model["dtype"].endswith("16") else None,
        }


@dataclass(frozen=True)
class Change:
    task: str
    condition: str = ""
    metric: str = ""
    baseline: float | None = None
    new: float | None = None
    difference: Estimate = field(default_factory=Estimate)
    p: float | None = None
    pairs: int = 0
    pairs_changed: int = 0
    newly_unscored: float = 0.0
    """The share of the baseline's scored trials."""
    higher_is_better: bool | None = None
    missing: str | None = None
    unscored: str | None = None
    """Why one side has too little to compare."""
    is_undefined: bool = False
    """Neither side has a value, though nothing failed, as with the correlation of two constants."""


def changes_in(baseline: TaskRun, new: TaskRun) -> list[Change]:
    return list(_of_figures(baseline, new)) or [Change(baseline.task, unscored="no figure has a value")]


def _of_figures(baseline: TaskRun, new: TaskRun) -> Iterator[Change]:
    task, ids = baseline.task, _document_ids(baseline.samples)
    new_ids = _document_ids(new.samples)
    if lost := len(ids.keys() - new_ids.keys()):
        yield Change(task, missing=f"{lost} of the baseline's {len(ids)} documents are missing or altered")
        return
    renumbered = {number: ids[content] for content, number in new_ids.items() if content in ids}
    paired = [
        s if s.doc_id == renumbered[s.doc_id] else replace(s, doc_id=renumbered[s.doc_id])
        for s in new.samples
        if s.doc_id in renumbered
    ]
    should_repeat = not baseline.differs_from(new)
    # A depth such as 67% is the same condition in another model, whichever block it comes to.
    by_depth = not should_repeat and baseline.layer_spec == new.layer_spec
    before = _Figures(baseline, baseline.samples, should_repeat, by_depth)
    after = _Figures(new, paired, should_repeat, by_depth)
    varying = varying_axes(list(before.rows.values()))
    scores = [row for row in before.rows.values() if row["metric"] not in ACHIEVED]
    scored_arms = {row["arm"] for row in scores if row["value"] is not None}
    for key, row in before.rows.items():
        is_steered = row["layer"] is not None
        shown = [axis for axis in AXES if (is_steered if axis == "strength" else axis in varying)]
        condition = ", ".join(filter(None, [row["arm"], setting_text(row, shown)]))
        change = Change(
            task,
            condition,
            row["metric"],
            row["value"],
            higher_is_better=higher_is_better(baseline.results, task, row),
        )
        if key not in after.rows:
            where = f" at layer {row['layer']}" if is_steered else ""
            yield replace(change, missing=f"the new run has no such figure{where}")
        elif fault := before.fault(key, "the baseline") or after.fault(key, "the new run"):
            yield replace(change, new=after.rows[key]["value"], unscored=fault)
        elif row["value"] is None and (value := after.rows[key]["value"]) is not None:
            yield replace(change, new=value, unscored="the baseline has no value")
        elif row["value"] is None and row["arm"] not in scored_arms:
            yield replace(change, unscored="no figure of this arm has a value")
        elif row["value"] is None:
            yield replace(change, is_undefined=True)
        else:
            yield from _compared(
                change, row, after.rows[key], before.cell(key), after.cell(key), len(new_ids) == len(ids)
            )


def _document_ids(samples: Sequence[Sample]) -> dict[tuple[str, int], int]:
    """By content, so that a file may be reordered or grow."""
    copies: Counter[str] = Counter()
    ids = {}
    for number, document in {sample.doc_id: sample.doc for sample in samples}.items():
        content = digest(document)
        ids[content, copies[content]] = number
        copies[content] += 1
    return ids


class _Figures:
    """A task's figures and samples, under keys that mean the same in both runs."""

    def __init__(self, side: TaskRun, samples: Sequence[Sample], with_achieved: bool, by_depth: bool) -> None:
        """On other weights, what steering achieves in the states differs as a matter of course."""
        config = side.results["configs"][side.task]
        figures = [*side.results["conditions"], *(side.results["achieved"] if with_achieved else ())]
        rows = [row for row in figures if row["task"] == side.task]
        layers = dict.fromkeys(row["layer"] for row in rows if row["layer"] is not None)
        self._layers = {layer: f"#{n}" for n, layer in enumerate(layers)} if by_depth else {}
        self._no_adapter = 0.0 if config["adapter_scale"] else 1.0
        self.rows = {(self._condition(row["arm"], row), row["metric"]): row for row in rows}
        self._samples: dict[tuple[Any, ...], list[Sample]] = {}
        for sample in samples:
            self._samples.setdefault(self._condition(sample.arm, sample.axes), []).append(sample)
        self._numeric = {condition: _with_numbers(own) for condition, own in self._samples.items()}

    def _condition(self, arm: str, axes: Row) -> tuple[Any, ...]:
        scale = self._no_adapter if axes["adapter_scale"] is None else axes["adapter_scale"]
        own = {**axes, "layer": self._layers.get(axes["layer"], axes["layer"]), "adapter_scale": scale}
        return arm, *map(own.get, AXES)

    def fault(self, key: tuple[tuple[Any, ...], str], side: str) -> str | None:
        """Whether failures have left too little of this figure."""
        (condition, metric), row = key, self.rows[key]
        is_whole = all(sample.scores[metric] is not None for sample in self.cell(key).samples)
        if is_whole and row["value"] is not None and not row["n_unscored"]:
            return None
        samples = self._samples.get(condition, [])
        # A task may leave trials out, and gibberish has no rating, but neither is a failure.
        excused = [s for s in samples if is_left_out(s, metric) or s.scores.get(INCOHERENT)]
        scores = [(s.trial, own[metric]) for s in samples if metric in (own := s.achieved | s.scores)]
        scored, failed = row["n"], 0 if excused else row["n_unscored"]
        if scores:
            scored = len({trial for trial, score in scores if score is not None})
            failed = len({trial for trial, score in scores if score is None} - {s.trial for s in excused})
        if failed > scored:
            return f"{failed} of {failed + scored} trials are unscored in {side}"
        return f"{side} has no finite value" if scores and scored and row["value"] is None else None

    def cell(self, key: tuple[tuple[Any, ...], str]) -> ConditionSamples:
        condition, metric = key
        return ConditionSamples(
            "", {}, [sample for sample in self._numeric.get(condition, []) if metric in sample.scores]
        )


def _with_numbers(samples: Sequence[Sample]) -> list[Sample]:
    """Copies of one condition's samples, whose scores hold a number for each metric and achieved figure."""
    # With directions spread over few documents, a document has a sample for each.
    repeats = {pair: n for n, pair in enumerate(sorted({(s.repeat, s.draw or 0) for s in samples}))}
    return [
        replace(
            sample,
            repeat=repeats[sample.repeat, sample.draw or 0],
            scores={name: _number(score) for name, score in (sample.achieved | sample.scores).items()},
        )
        for sample in samples
    ]


def _number(score: Any) -> float | None:
    """A perplexity's score is a log-likelihood with a length. One for BLEU or F1 is no number."""
    if isinstance(score, list) and [type(part) for part in score] == [float, int] and score[1]:
        return float(score[0] / score[1])
    return float(score) if isinstance(score, int | float) else None


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-3, abs_tol=1e-3)


def _compared(
    change: Change,
    before: Row,
    after: Row,
    old: ConditionSamples,
    new: ConditionSamples,
    same_documents: bool,
) -> Iterator[Change]:
    metric = before["metric"]
    pairs = [(a, b) for a, b in pairs_of(old, new) if a.scores[metric] is not None]
    scored = [(a, b) for a, b in pairs if b.scores[metric] is not None]
    scores = [score for sample in old.samples if (score := sample.scores[metric]) is not None]
    is_mean = scores and (before.get("is_rate") or math.isclose(fmean(scores), before["value"], abs_tol=1e-9))
    if pairs:
        change = replace(change, newly_unscored=1 - len(scored) / len(pairs))
    if scored:
        found = contrast(MetricSpec(metric, metric), [(1, new), (-1, old)])
        changed = {(a.trial, b.trial) for a, b in scored if not _is_close(a.scores[metric], b.scores[metric])}
        change = replace(
            change,
            difference=found.difference.estimate,
            p=found.difference.p,
            pairs=found.n,
            pairs_changed=len(changed),
        )
    if scored and is_mean:
        first, second = (fmean([each.scores[metric] for each in side]) for side in zip(*scored, strict=True))
        yield replace(change, baseline=first, new=second)
    elif after["value"] is None or (pairs and not scored):
        yield replace(change, difference=Estimate(), newly_unscored=1.0)
    elif same_documents:
        yield replace(change, new=after["value"], difference=less(estimate_in(after), estimate_in(before)))
    else:
        yield replace(change, missing="it is no mean, so it can be compared only on the very same documents")
