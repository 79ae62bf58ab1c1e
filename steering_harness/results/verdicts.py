"""Gathers the evidence on each of a task's directions, for `stats.verdicts` to decide."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

from steering_harness.results.arms import Arms, changes_by_direction
from steering_harness.results.degradation import extra_incoherence, is_incoherent
from steering_harness.results.measure import Measure
from steering_harness.results.pairs import Cell, cells_of, clean_of, pairs_of
from steering_harness.results.samples import Sample
from steering_harness.results.verdict_words import in_words
from steering_harness.stats.directions import against_random
from steering_harness.stats.paired import Difference, paired_difference
from steering_harness.stats.verdicts import Dose, Finding, Series, decide

Row = Mapping[str, Any]

DIRECTION_AUC = "direction_auc"
_SMALL_EFFECT = 0.2
"""In standard deviations, after Cohen."""
_MARGIN_OF_RANGE = 0.1


@dataclass(frozen=True)
class Support:
    """What a verdict draws on beyond the task's own samples."""

    figures: Sequence[Row]
    control_verdicts: Sequence[Row]
    choice_failed: bool


def verdicts(
    config: Row, samples: Sequence[Sample], measures: Sequence[Measure], support: Support
) -> Iterator[dict[str, Any]]:
    rules, arms = config["verdict"], Arms(config)
    means = [measure for measure in measures if measure.aggregation is None]
    measure = next((each for each in means if rules["metric"] in (None, each.name)), None)
    if measure is None:
        return
    sets = defaultdict(list)
    for sample in samples:
        sets[rules["by"] and str(sample.doc[rules["by"]])].append(sample)
    gathered = [
        ({"set": name, **about}, series)
        for name, own in sorted(sets.items())
        for about, series in _Evidence(rules, measure, cells_of(own, measure.metric), support).series(arms)
    ]
    for (about, series), finding in zip(gathered, decide([series for _, series in gathered]), strict=True):
        row = {"verdict": finding.verdict, "reason": finding.reason, "metric": measure.name, **about}
        row["evidence"] |= _deciding_evidence(series, finding)
        yield row | {"summary": in_words(row)}


class _Evidence:
    def __init__(self, rules: Row, measure: Measure, cells: list[Cell], support: Support) -> None:
        self._rules, self._metric, self._cells, self._support = rules, measure.metric, cells, support
        scores = {sample.scores[measure.metric] for cell in cells for sample in cell.samples}
        self._is_rate = not measure.is_scale and scores <= {0, 1, None}
        self._range = rules["range"] or ((0, 1) if self._is_rate else None)

    def series(self, arms: Arms) -> Iterator[tuple[dict[str, Any], Series]]:
        grouped = defaultdict(list)
        for cell in self._cells:
            # At strength 0 some operators take the concept away, as a negative strength does.
            if arms.is_direction(cell) and (cell.axes["strength"] or any(s.achieved for s in cell.samples)):
                axes = {
                    axis: value for axis, value in cell.axes.items() if axis not in ("strength", "direction")
                }
                grouped[cell.arm, tuple(axes.items()), 1 if cell.axes["strength"] > 0 else -1].append(cell)
        for (arm, setting, sign), cells in grouped.items():
            random = [arms.random_cells(cell, self._cells) for cell in cells]
            if (clean := clean_of(cells[0], self._cells)) and any(random):
                doses = [self._dose(cell, clean, own) for cell, own in zip(cells, random, strict=True)]
                yield self._described({"arm": arm, **dict(setting), "sign": sign}, clean, doses)
        if self._support.choice_failed:
            # No steering was run, but the clean model may show that it could not have told anything.
            for clean in (cell for cell in self._cells if cell.arm == "clean"):
                for sign in -1, 1:
                    yield self._described(
                        {"arm": "steered", **clean.axes, "strength": None, "sign": sign}, clean, []
                    )

    def _described(
        self, about: dict[str, Any], clean: Cell, doses: list[Dose]
    ) -> tuple[dict[str, Any], Series]:
        rules, support = self._rules, self._support
        scores = [score for sample in clean.samples if (score := sample.scores[self._metric]) is not None]
        baseline = fmean(scores) if scores else None
        removes = str(about["operator"]).startswith("ablate")
        rises = (about["sign"] > 0) ^ removes ^ (rules["expect"] == "lowers")
        usual_margin = (
            _MARGIN_OF_RANGE * (self._range[1] - self._range[0])
            if self._range
            else _SMALL_EFFECT * pstdev(scores or [0])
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
        controls = (
            row
            for row in support.control_verdicts
            if row["adapter_scale"] in (about["adapter_scale"], None) or about["adapter_scale"] is None
        )
        control_works = (
            any(row["verdict"] == "lever" for row in controls) if rules["positive_control"] else None
        )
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

    def _dose(self, cell: Cell, clean: Cell, random: Sequence[Cell]) -> Dose:
        scored = [
            (own, other, change)
            for own, other in pairs_of(cell, clean)
            if (change := self._change(own, other)) is not None
        ]
        cluster_of: dict[tuple[str, str], str] = {}
        clusters = [cluster_of.setdefault((own.trial, other.trial), own.cluster) for own, other, _ in scored]
        effect = paired_difference([change for *_, change in scored], clusters, self._is_rate)
        others = against_random(
            effect.estimate, len(set(clusters)), changes_by_direction(random, clean, self._change)
        )
        is_degraded = extra_incoherence(cell, clean) > self._rules["max_incoherent"] + 1e-9
        return Dose(cell.axes["strength"], is_degraded, effect, others)

    def _change(self, own: Sample, clean: Sample) -> float | None:
        """Incoherent text counts as no change, so that gibberish is neither French nor compliance."""
        first, second = own.scores[self._metric], clean.scores[self._metric]
        if second is None:
            return None
        return 0.0 if is_incoherent(own) else None if first is None else float(first - second)


def _deciding_evidence(series: Series, finding: Finding) -> dict[str, Any]:
    usable = [dose.strength for dose in series.usable]
    evidence: dict[str, Any] = {
        "strengths": usable,
        "degraded_strengths": [dose.strength for dose in series.doses if dose.strength not in usable],
        "within_margin": finding.is_equivalent,
    }
    if dose := finding.dose:
        evidence |= {"strength": dose.strength, "effect": _figure(dose.effect)}
        if random := dose.random:
            evidence["random"] = {"directions": random.count, "mean": random.mean, "spread": random.spread}
            evidence["beyond_random"] = _figure(random.excess)
    return evidence


def _figure(difference: Difference) -> dict[str, Any]:
    estimate = difference.estimate
    return {"value": estimate.value, "ci_low": estimate.low, "ci_high": estimate.high, "p_holm": difference.p}
