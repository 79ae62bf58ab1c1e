"""Where a result came from, as lines of text for a page."""

from collections.abc import Iterable
from pathlib import PurePath

from steering_harness.results.samples import Row


def model_label(model: Row) -> str:
    adapter = model.get("adapter")
    if not adapter:
        return str(model["name"]) + " + an adapter" * bool(model.get("has_adapter"))
    path = PurePath(adapter["name"])
    return f"{model['name']} + {path.name if path.is_absolute() or '..' in path.parts else path}"


def adapter_hash(model: Row) -> str | None:
    return str(model["adapter"]["hash"]) if model["adapter"] else None


def read_a_mirror(results: Row, tasks: Iterable[str]) -> bool:
    def reads_the_hub(config: Row) -> bool:
        path = config["dataset_path"]
        return "://" in str(config.get("cross")) or (
            path.count("/") == 1 and "." not in path.rpartition("/")[2]
        )

    return bool(results["run"].get("dataset_mirror")) and any(
        reads_the_hub(results["configs"][t]) for t in tasks
    )


def judge_text(name: str, judge: Row) -> str:
    return f"{name} {judge['hash'][:8]}" + (f" ({judge['model']['name']})" if judge["model"] else "")


def facts_of(results: Row) -> dict[str, str]:
    model, run, training = results["model"], results["run"], results["model"].get("training")
    facts = {
        "Command": run.get("command"),
        "Model": f"{model['name']} at {model['revision'][:12]}, in {model['dtype']} on {model['device']}",
        "Adapter": model["adapter"] and f"{model['adapter']['name']} {model['adapter']['hash'][:12]}",
        "Training": training and _training_text(training),
        "Judges": ", ".join(judge_text(name, judge) for name, judge in results["judges"].items()),
        "Example writer": (results.get("writer") or {}).get("name"),
        "Rescored from": results.get("rescored_from"),
        "Seed": str(run["seed"]),
        "Date": run["date"],
        "Software": ", ".join(f"{name} {version}" for name, version in results["software"].items()),
    }
    return {name: text for name, text in facts.items() if text}


def _training_text(record: Row) -> str:
    provenance = record["provenance"]
    recipe = (provenance.get("recipe") or {}).get("recipe")
    return f"by steer-eval train, from the recipe {recipe} with seed {provenance.get('seed')}"


def predictor_facts(metrics: Row) -> dict[str, str]:
    features, sources = metrics["features"], metrics["sources"]
    commands = [*dict.fromkeys(source.get("command") for source in sources), metrics.get("command")]
    facts = {
        "Command": "\n".join(filter(None, commands)),
        "Model": " at ".join(filter(None, [features["model"], (features["revision"] or "")[:12]])),
        "Features": f"tokens {list(features['tokens'])} at layers {list(features['layers'])}",
        "Replay": features["replay"],
        "Data": ", ".join(dict.fromkeys(source.get("task") or source["file"] for source in sources)),
        "Labels": ", ".join(
            dict.fromkeys(judge_text(s["judge"]["name"], s["judge"]) for s in sources if "judge" in s)
        ),
        "Seed": str(metrics["seed"]),
    }
    return {name: text for name, text in facts.items() if text}
