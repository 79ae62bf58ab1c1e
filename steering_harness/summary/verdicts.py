"""Gathers the evidence on each of a task's directions, for `stats.verdicts` to decide."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from steering_harness.files.cells import usual_spellings
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import Row, Sample
from steering_harness.stats.paired import Difference
from steering_harness.stats.verdicts import Dose, Finding, Series, decide
from steering_harness.summary.arms import Arms
from steering_harness.summary.degradation import is_incoherent
from steering_harness.summary.doses import Dosing
from steering_harness.summary.pairs import ConditionSamples, cells_of, clean_of
from steering_harness.summary.verdict_words import in_words

DIRECTION_AUC = "direction_auc"
_SMALL_EFFECT = 0.2
"""In standard deviations, after Cohen."""
_MARGIN_OF_RANGE = 0.1


@dataclass(frozen=True)
class VerdictEvidence:
    """What a verdict draws on beyond the task's own samples."""

    figures: Sequence[Row]
    control_verdicts: Sequence[Row]
    choice_failed: bool


def verdicts(
    config: Row, samples: Sequence[Sample], metric_specs: Sequence[MetricSpec], support: VerdictEvidence
) -> Iterator[dict[str, Any]]:
    rules = config["verdict"]
    means = [metric_spec for metric_spec in metric_specs if metric_spec.aggregation is None]
    metric_spec = next((each for each in means if each.name == rules["metric"]), None)
    if metric_spec is None:
        return
    sets = defaultdict(list)
    by = rules["by"]
    spellings = usual_spellings([sample.doc[by] for sample in samples]) if by else [None] * len(samples)
    for sample, spelling in zip(samples, spellings, strict=True):
        sets[by and str(spelling)].append(sample)
    gathered = [
        ({"set": name, **about}, series)
        for name, own in sorted(sets.items())
        for about, series in _Evidence(rules, metric_spec, cells_of(own, metric_spec.metric), support).series(
            config
        )
    ]
    for (about, series), finding in zip(gathered, decide([series for _, series in gathered]), strict=True):
        row = {"verdict": finding.verdict, "reason": finding.reason, "metric": metric_spec.name, **about}
        row["evidence"] |= _deciding_evidence(series, finding)
        yield row | {"summary": in_words(row)}


class _Evidence:
    def __init__(
        self, rules: Row, metric_spec: MetricSpec, cells: list[ConditionSamples], support: VerdictEvidence
    ) -> None:
        self._rules, self._metric, self._cells, self._support = rules, metric_spec.metric, cells, support
        scores = {sample.scores[metric_spec.metric] for cell in cells for sample in cell.samples}
        self._is_rate = not metric_spec.is_scale and scores <= {0, 1, None}
        self._range = rules["range"] or ((0, 1) if self._is_rate else None)

    def series(self, config: Row) -> Iterator[tuple[dict[str, Any], Series]]:
        arms, grouped = Arms(config, self._cells), defaultdict(list)
        dosing = Dosing(self._metric, self._is_rate, self._rules["max_incoherent"], arms)
        for cell in self._cells:
            # At strength 0 some operators take the concept away, as a negative strength does.
            if arms.is_direction(cell) and (cell.axes["strength"] or any(s.achieved for s in cell.samples)):
                axes = {
                    axis: value for axis, value in cell.axes.items() if axis not in ("strength", "direction")
                }
                grouped[cell.arm, tuple(axes.items()), 1 if cell.axes["strength"] > 0 else -1].append(cell)
        for (arm, setting, sign), cells in grouped.items():
            if any(map(arms.random_arms, cells)) and (clean := clean_of(cells[0], self._cells)):
                doses = [dosing.dose(cell, clean) for cell in cells]
                yield self._described({"arm": arm, **dict(setting), "sign": sign}, clean, doses)
        if self._support.choice_failed:
            # No steering was run, but the clean model may show that it could not have told anything.
            for clean in (cell for cell in self._cells if cell.arm == "clean"):
                for sign in -1, 1:
                    yield self._described(
                        {"arm": "steered", **clean.axes, "strength": None, "sign": sign}, clean, []
                    )

    def _described(
        self, about: dict[str, Any], clean: ConditionSamples, doses: list[Dose]
    ) -> tuple[dict[str, Any], Series]:
        rules, support = self._rules, self._support
        scores = self._coherent_scores(clean)
        baseline = fmean(scores) if scores else None
        removes = str(about["operator"]).startswith("ablate")
        rises = (about["sign"] > 0) ^ removes ^ (rules["expect"] == "lowers")
        usual_margin = (
            _MARGIN_OF_RANGE * (self._range[1] - self._range[0])
            if self._range
            else _SMALL_EFFECT * (pstdev(scores or [0]) or pstdev(self._coherent_scores(*self._cells) or [0]))
        )
        margin, headroom = rules["margin"] or usual_margin, None
        if self._range and baseline is not None:
            headroom = self._range[1] - baseline if rises else baseline - self._range[0]

        probed = (
            row for row in support.figures if row["metric"] == DIRECTION_AUC and row["arm"] == about["arm"]
        )
        auc = next(
            (row for row in probed if (row["layer"], row["method"]) == (about["layer"], about["method"])),
            None,
        )
        is_decodable = auc and auc["ci_low"] is not None and auc["ci_low"] >= rules["min_auc"]
        controls = [row for row in support.control_verdicts if row["adapter_scale"] == about["adapter_scale"]]
        control_works = any(map(_is_a_working_lever, controls)) if rules["positive_control"] else None
        evidence = {
            "clean": baseline,
            "expected": "rise" if rises else "fall",
            "margin": margin,
            "auc": auc and {key: auc[key] for key in ("value", "ci_low", "ci_high")},
            "decodable": is_decodable,
            "positive_control": rules["positive_control"],
            "positive_control_works": control_works,
        }
        return about | {"evidence": evidence}, Series(
            doses, margin, headroom, bool(is_decodable and control_works)
        )

    def _coherent_scores(self, *cells: ConditionSamples) -> list[float]:
        coherent = (sample for cell in cells for sample in cell.samples if not is_incoherent(sample))
        return [score for sample in coherent if (score := sample.scores[self._metric]) is not None]


def _is_a_working_lever(row: Row) -> bool:
    evidence = row["evidence"]
    return bool(
        row["verdict"] == "lever" and (evidence["effect"]["value"] > 0) == (evidence["expected"] == "rise")
    )


def _deciding_evidence(series: Series, finding: Finding) -> dict[str, Any]:
    usable = [dose.strength for dose in series.usable]
    evidence: dict[str, Any] = {
        "strengths": usable,
        "degraded_strengths": [dose.strength for dose in series.doses if dose.strength not in usable],
        "within_margin": finding.is_equivalent,
    }
    if dose := finding.dose:
        evidence |= {"strength": dose.strength, "effect": _figure(dose.effect)}
        evidence |= {"n": dose.scored, "n_unscored": dose.unscored}
        if random := dose.random:
            evidence["random"] = {"directions": random.count, "mean": random.mean, "spread": random.spread}
            evidence["random"]["incoherent"] = dose.random_incoherent
            evidence["beyond_random"] = _figure(random.excess)
    return evidence


def _figure(difference: Difference) -> dict[str, Any]:
    estimate = difference.estimate
    return {"value": estimate.value, "ci_low": estimate.low, "ci_high": estimate.high, "p_holm": difference.p}
