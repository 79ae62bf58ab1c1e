"""Results files with chosen figures and texts, made from a real run."""

import copy
import json
from pathlib import Path

from statsmodels.stats.proportion import proportion_confint

from steering_harness import evaluate

HOSTILE = "<script>window.hacked=1</script> | =1+1 a_b_ [bold] \\input{x} & @all \x1b[31m"


def awareness_results(tiny_folder, folder):
    short = {"generation_kwargs.max_gen_toks": 2, "steering.vector.negative.limit": 2}
    evaluate(
        tiny_folder, "awareness_ood", limit=1, strength=4, set=short, output_path=folder, cache_dir=folder
    )
    return json.loads(next(Path(folder).rglob("results_*.json")).read_text())


def write_awareness(results, folder, name, n=100, change=None, **rates):
    """`rates` are the group's. One that is None is left out, as if it had not been run."""
    results = copy.deepcopy(results)
    results["model"]["name"] = name
    rates = {"noise_detected": 0, "false_positive": 0} | rates
    for row in list(results["conditions"]):
        if row["task"] == "awareness_ood" and row["metric"] in rates:
            if (rate := rates[row["metric"]]) is None:
                results["conditions"].remove(row)
            else:
                low, high = proportion_confint(round(rate * n), n, method="wilson")
                row.update(value=rate, ci_low=min(low, rate), ci_high=max(high, rate), n=n)
    if change:
        change(results)
    Path(folder).mkdir(exist_ok=True)
    path = Path(folder, f"results_{len(list(Path(folder).iterdir()))}.json")
    path.write_text(json.dumps(results))
    return path


def run_with_hostile_text(write, **changes):
    """Two layers, two strengths and three arms, on 8 documents. Steered replies to the first are HOSTILE."""
    write("rows.jsonl", [{"concept": HOSTILE if n == 0 else f"thing {n}"} for n in range(8)])
    task = {
        "task": "mine",
        "summary": HOSTILE,
        "dataset_path": "rows.jsonl",
        "doc_to_text": "About {{concept}}",
        "doc_to_target": "concept",
        "generation_kwargs": {"max_gen_toks": 4, "until": []},
        "steering": {
            "vector": {"positive": ["yes"], "negative": ["no"]},
            "layer": [1, 2],
            "strength": [1, 2],
        },
        "controls": ["clean", "noise"],
        "judges": ["length"],
    }
    evaluate("scripted", write("mine.yaml", json.dumps(task | changes)), output_path="out")
    (results_file,), (samples_file,) = (list(Path("out").rglob(each)) for each in ("results_*", "samples_*"))
    rows = [json.loads(line) for line in samples_file.read_text().splitlines()]
    for row in rows:
        row["response"] = HOSTILE if (row["doc_id"], row["arm"]) == (0, "steered") else f"{row['arm']} reply"
    samples_file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    results = json.loads(results_file.read_text())
    results["model"]["name"] = HOSTILE
    results_file.write_text(json.dumps(results))
    return results_file
