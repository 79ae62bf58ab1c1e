"""Scores saved samples with more judges, without the model that wrote them."""

from pathlib import Path
from typing import Any

from steering_harness.results.store import Output, read_run
from steering_harness.results.subjects import summarise
from steering_harness.run.command import command_of
from steering_harness.run.options import JudgeOptions
from steering_harness.run.panel import Panel
from steering_harness.run.saving import save_run
from steering_harness.tasks.metrics import with_judge


def rescore(path: Path, panel: Panel, output_path: Path, options: JudgeOptions) -> dict[str, Any]:
    """Write a new run beside the old one, with its scores and these judges' too."""
    results, samples = read_run(path)
    judged = results["judged_metrics"]
    taken = {row["metric"] for row in results["conditions"] if row["task"] in samples}
    measures = {}
    for task, rows in samples.items():
        if rows[0].response is not None:
            for name in panel.added:
                offered = panel.offered(name, has_target=any(row.targets for row in rows))
                judged[task] = with_judge(judged[task], name, offered, taken)
            own = {shown: source for shown, source in judged[task].items() if source[0] in panel.added}
            measures[task] = panel.measures(own)
            for row in rows:
                row.scores |= dict.fromkeys(own)
    panel.check_added_are_used(judged.values())
    panel.prepare()
    adapter = results["model"]["adapter"]
    output = Output(output_path, results["model"]["name"], adapter and adapter["name"])

    panel.score(samples, judged)
    results |= summarise(results, measures, samples, judged, results)
    results |= {"judges": results["judges"] | panel.records(results["configs"]), "rescored_from": path.name}
    if command := results["run"].get("command"):
        results["run"]["command"] = f"{command}\n{command_of(['judge', 'results'], options, panel)}"
    save_run(output, results, samples, options.cache)
    return results
