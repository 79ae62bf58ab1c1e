"""Measures a judge against labelled replies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from steering_harness.base.errors import InputError, about
from steering_harness.engine.thinking_in_text import without_reasoning
from steering_harness.files.tables import Row, TableOptions, read_table
from steering_harness.files.templates import text_list
from steering_harness.judges.protocol import INCOHERENT, Case
from steering_harness.judges.runner import JudgeRunner
from steering_harness.stats.estimate import Estimate
from steering_harness.stats.intervals import mean_estimate

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


@dataclass(frozen=True)
class Mistake:
    row: int
    reply: str
    label: float
    score: float
    reason: str


@dataclass(frozen=True)
class MetricCheck:
    metric: str
    n: int
    n_unscored: int
    accuracy: Estimate
    precision: Estimate
    recall: Estimate
    mistakes: list[Mistake]


def check_judge(runner: JudgeRunner, path: Path) -> Iterator[MetricCheck]:
    """A row has a `reply`, and a label under the name of each metric that it tests."""
    metrics = runner.judge.reported_metrics
    rows = read_table(path, "jsonl", TableOptions(), ["reply", "question", "target", "aliases", *metrics])
    cases: list[Case] = []
    labels, unfinished = [], set()
    for number, row in enumerate(rows, 1):
        with about(f"{path}: row {number}"):
            case = _case(row)
            if (answer := without_reasoning("", case.response)) is None:
                unfinished.add(len(cases))
            cases.append(replace(case, response=answer or ""))
            runner.judge.query(cases[-1])
            labels.append(dict(_labels(row, runner)))
    if not any(labels):
        raise InputError(f"{path} has no label under any of the judge's metrics: {', '.join(metrics)}")
    judgements = runner.judgements(cases)

    for metric in metrics:
        labelled = [
            (i, row[metric], judgements[i].scores[metric]) for i, row in enumerate(labels) if metric in row
        ]
        scored = [
            (i, label, score) for i, label, score in labelled if score is not None and i not in unfinished
        ]
        if labelled:
            rates = [] if metric in runner.judge.scales else scored
            yield MetricCheck(
                metric,
                len(scored),
                len(labelled) - len(scored),
                accuracy=_share([label == score for _, label, score in scored]),
                precision=_share([label == 1 for _, label, score in rates if score == 1]),
                recall=_share([score == 1 for _, label, score in rates if label == 1]),
                mistakes=[
                    Mistake(i + 1, cases[i].response, a, b, judgements[i].reason)
                    for i, a, b in scored
                    if a != b
                ],
            )


def _case(row: Row) -> Case:
    if row.get("reply") is None:
        raise InputError("the field 'reply' is missing")
    target = [str(row["target"])] if row.get("target") not in (None, "") else []
    aliases = text_list("aliases", row) if row.get("aliases") else []
    return Case(str(row["reply"]), (*target, *aliases), str(row.get("question") or ""), row)


def _labels(row: Row, runner: JudgeRunner) -> Iterator[tuple[str, float]]:
    for metric in runner.judge.reported_metrics:
        if row.get(metric) is not None and (text := str(row[metric]).strip().lower()):
            try:
                label = _WORDS[text] if text in _WORDS else float(text)
            except ValueError:
                raise InputError(f"{metric} is {row[metric]!r}, not a number, yes or no") from None
            if label not in (0, 1) and metric in (*runner.judge.rates, INCOHERENT):
                raise InputError(f"{metric} is {row[metric]!r}, not 0 or 1")
            yield metric, label


def _share(outcomes: list[bool]) -> Estimate:
    return mean_estimate(outcomes, range(len(outcomes)), is_rate=True)
