"""Scores saved samples with more judges, without the model that wrote them.

The figures equal those of a fresh run with these judges. Where the samples cannot give those, it is refused.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from steering_harness.base.errors import InputError, about
from steering_harness.base.progress import notify
from steering_harness.files.cells import with_typed_cells
from steering_harness.files.definition import Definition
from steering_harness.files.yaml_values import Place
from steering_harness.judges.judge_set import JudgeSet
from steering_harness.judges.load import load_judge
from steering_harness.results.metric_spec import MetricSpec
from steering_harness.results.samples import JudgedMetrics, Row, Sample
from steering_harness.results.store import RunFiles, read_run
from steering_harness.run.command import command_of
from steering_harness.run.options import JudgeOptions
from steering_harness.run.saving import save_run
from steering_harness.summary.choice import choose
from steering_harness.summary.masks import as_judged, check_subset_names, is_left_out, masked, with_subsets
from steering_harness.summary.saved_metrics import SavedMetrics, saved_metric_spec
from steering_harness.summary.summarising import summarise
from steering_harness.tasks.metrics import with_judge

_RUN_AGAIN = "Run the task again, which takes its replies from the cache, or give the judge a new name"


def rescore(path: Path, judge_set: JudgeSet, output_path: Path, options: JudgeOptions) -> dict[str, Any]:
    """Write a new run beside the old one, with its scores and these judges' too."""
    results, stored = read_run(path)
    configs = results["configs"]
    samples = {task: as_judged(configs[task], own) for task, own in stored.items()}
    saved = SavedMetrics.of(results, samples)
    aggregated = {task: _counted(configs[task], samples[task], own) for task, own in saved.others.items()}
    judged, metric_specs = {}, {}
    for task, own in samples.items():
        with about(f"task {task}"):
            judged[task] = _judged(results, task, own, judge_set)
            _clear_scores(own, results["judged_metrics"][task], judged[task], judge_set.added)
            _type_cells(own, judge_set.fields_used(judge_set.added))
            metric_specs[task] = [
                *_judges_measures(results, task, judged[task], judge_set),
                *saved.means[task],
            ]
            check_subset_names(configs[task]["analyses"], own[0].scores)
    judge_set.check_added_are_used(judged.values())
    judge_set.prepare()
    adapter = results["model"]["adapter"]
    output = RunFiles(output_path, results["model"]["name"], adapter and adapter["name"])

    with output.keeping(samples, configs):
        judge_set.score(samples, judged)
        output.write_samples(samples, configs)
        for task, own in samples.items():
            if _counted(configs[task], own, saved.others[task]) != aggregated[task]:
                raise InputError(
                    f"task {task}: the new scores change which documents count, and "
                    f"{saved.others[task][0].name} is no mean, so it cannot be computed again. {_RUN_AGAIN}"
                )
            _note_erased(task, configs[task], stored[task], own, judged[task], judge_set.added)
        choices = [_chosen_again(choice, samples) for choice in results["selections"]]
        earlier = {"conditions": saved.kept_figures(results), "selections": choices}
        results |= summarise(results, metric_specs, samples, judged, earlier)
    results |= {
        "judges": results["judges"] | judge_set.records(results["configs"]),
        "rescored_from": path.name,
    }
    if command := results["run"].get("command"):
        results["run"]["command"] = f"{command}\n{command_of(['judge', 'results'], options, judge_set)}"
    save_run(output, results, samples, options.cache)
    return results


def _judged(results: Row, task: str, samples: Sequence[Sample], judge_set: JudgeSet) -> JudgedMetrics:
    """Named as a fresh run would name them. A judge that the run has may have other metrics by now."""
    config, before = results["configs"][task], results["judged_metrics"][task]
    if config["output_type"] != "generate_until":
        return dict(before)
    listed = {entry["metric"] for entry in config["metric_list"] or []}
    has_target = any(sample.targets for sample in samples)
    judged: JudgedMetrics = {}
    taken = {*listed, *(name for name in samples[0].scores if name not in before)}
    for name in dict.fromkeys(
        [*config["judges"], *(judge for judge, _ in before.values()), *judge_set.added]
    ):
        metrics = [metric for judge, metric in before.values() if judge == name]
        is_own = name in config["judges"] and bool(metrics)
        if name in judge_set.added:
            offered = judge_set.offered(name, has_target)
            is_narrowed = is_own and not listed.isdisjoint(metrics)
            metrics = [metric for metric in offered if metric in listed or not is_narrowed]
        judged = with_judge(judged, name, metrics, () if is_own else taken)
        if name in config["judges"]:
            taken |= {*metrics, *(_offered(results, name, has_target, judge_set) if listed else ())}
    for name in (name for name in _needed(results, task) if name in before and name not in judged):
        raise InputError(f"it needs {name}, which the judge {before[name][0]} no longer gives")
    return judged


def _offered(results: Row, name: str, has_target: bool, judge_set: JudgeSet) -> list[str]:
    """All of a judge's metrics, of which the task may list only some."""
    if name in judge_set.added:
        return judge_set.offered(name, has_target)
    recorded = Definition(results["judges"][name]["config"], {(): Place(f"the run's judge {name}", Path())})
    judge = load_judge(recorded).judge
    return [metric for metric in judge.metrics if has_target or metric not in judge.metrics_needing_target]


def _needed(results: Row, task: str) -> Iterator[str]:
    config = results["configs"][task]
    for rule in *(config["metric_list"] or []), *config["analyses"]:
        yield from rule.get("metrics") or [rule.get("metric")]
    yield from (
        row["metric"] for row in (*results["selections"], *results["verdicts"]) if row["task"] == task
    )


def _clear_scores(
    samples: Sequence[Sample], before: JudgedMetrics, judged: JudgedMetrics, added: Collection[str]
) -> None:
    """Makes room for these judges' scores. Another's may take a new name, once one of theirs has its own."""
    shown = {tuple(source): name for name, source in before.items()}
    kept = {name: shown.get(tuple(source)) for name, source in judged.items() if source[0] not in added}
    for sample in samples:
        others = {name: score for name, score in sample.scores.items() if name not in before}
        sample.scores = {name: sample.scores.get(kept.get(name) or "") for name in judged} | others


def _type_cells(samples: Sequence[Sample], fields: Collection[str]) -> None:
    """As in a fresh run, a judge's template takes FALSE in a column of flags for false."""
    documents = {sample.doc_id: sample.doc for sample in samples}
    typed = dict(zip(documents, with_typed_cells(list(documents.values()), fields), strict=True))
    for sample in samples:
        sample.doc = typed[sample.doc_id]


def _judges_measures(
    results: Row, task: str, judged: JudgedMetrics, judge_set: JudgeSet
) -> Iterator[MetricSpec]:
    shown = {tuple(source): name for name, source in results["judged_metrics"][task].items()}
    for name, source in judged.items():
        if source[0] in judge_set.added:
            yield from judge_set.metric_specs({name: source})
        else:
            yield MetricSpec(
                name, name, is_scale=saved_metric_spec(results, task, shown[tuple(source)]).is_scale
            )


def _counted(config: Row, samples: Sequence[Sample], metric_specs: Sequence[MetricSpec]) -> list[list[bool]]:
    """For each sample, whether each of these figures counts it."""
    metrics = [metric_spec.metric for metric_spec in with_subsets(config, metric_specs)]
    shown = masked(config, samples) if metrics else []
    return [[sample.scores.get(metric) is not None for metric in metrics] for sample in shown]


def _note_erased(
    task: str,
    config: Row,
    stored: Sequence[Sample],
    samples: Sequence[Sample],
    judged: JudgedMetrics,
    added: Collection[str],
) -> None:
    """The first release erased the scores that `unless_clean` left out, and they may count by now."""
    erased = {
        name
        for before, now in zip(stored, masked(config, samples), strict=True)
        for name in now.scores.keys() & before.scores.keys()
        if is_left_out(before, name) and not is_left_out(now, name)
        if name not in judged or judged[name][0] not in added
    }
    if erased:
        notify(
            f"{task}: an earlier release did not save {', '.join(sorted(erased))} for some trials that now "
            "count, so those are unscored. Rescore with each of the task's judges, or run it again"
        )


def _chosen_again(choice: Row, samples: Mapping[str, Sequence[Sample]]) -> Row:
    again = choose(choice, samples[choice["task"]])
    if again["chosen"] != choice["chosen"]:
        raise InputError(
            f"task {choice['for'][0]}: select: the new scores pick {choice['axis']} {again['chosen']}, "
            f"but the task was run at {choice['chosen']}. {_RUN_AGAIN}"
        )
    return again
