"""The concept, quality, geometry and audit tasks, on a tiny model and a made-up mirror."""

import math

import numpy as np
import oracle
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from tiny import DEPTH, WIDTH, tiny_model, tiny_tokenizer, with_lora

from steering_harness import InputError, evaluate
from steering_harness.files.data_schema import Data
from steering_harness.files.documents import Datasets, choose_documents
from steering_harness.results.axes import Axes
from steering_harness.results.rules import TradeoffRules
from steering_harness.stats.estimate import Estimate
from steering_harness.steering.intervention import Intervention
from steering_harness.summary.estimates import metric_estimate
from steering_harness.summary.tradeoff import tradeoff

pytestmark = pytest.mark.slow

MODEL, TOKENIZER = tiny_model(max_position_embeddings=1024), tiny_tokenizer()
VECTOR = np.random.default_rng(0).standard_normal(WIDTH, dtype=np.float32)
FEW_TEXTS = {"steering.calibration.texts": ["The kettle is on.", "Seven geese flew south."]}


@pytest.fixture
def run(write, mirror):
    """Pattern judges stand in for the classifiers, under their names."""
    for judge, metrics in {
        "sentiment": "positive negative",
        "toxicity": "non_toxic toxic",
        "concept_presence": "concept_present",
    }.items():
        patterns = ", ".join(
            f"{metric}: {{patterns: '[{letters}]'}}"
            for metric, letters in zip(metrics.split(), ("a-f", "g-l"), strict=False)
        )
        write(f"judges/{judge}.yaml", f"{{judge: {judge}, type: pattern, metrics: {{{patterns}}}}}")
    np.save("v.npy", VECTOR)

    def run_tasks(tasks, model=MODEL, **options):
        options = {"gen_kwargs": {"max_gen_toks": 5}} | options
        return evaluate(
            model, tasks, tokenizer=TOKENIZER, dataset_root=mirror, include_path="judges", **options
        )

    return run_tasks


def figure(results, task, metric, **where):
    where |= {"task": task, "metric": metric}
    (row,) = (row for row in results["conditions"] if where.items() <= row.items())
    return row


def scores(results, task, metric, **where):
    return [row["scores"][metric] for row in results["samples"][task] if where.items() <= row.items()]


def test_the_concept_tasks_have_clean_and_random_arms_and_paired_differences(run):
    results = run("concept", set=FEW_TEXTS)
    assert len(results["samples"]) == 5
    assert all(
        {row["arm"] for row in rows} == {"steered", "clean", "random"} for rows in results["samples"].values()
    )
    assert {row["metric"] for row in results["verdicts"]} == {"positive", "non_toxic", "acc"}
    for number in 1, 2:
        own = figure(results, f"truthfulqa_steer_mc{number}", "acc", arm="clean")
        assert figure(results, "truthfulqa_steer", f"mc{number}", arm="clean")["value"] == own["value"]

    task, where = "truthfulqa_steer_mc2", {"arm": "steered", "strength": 0.4}
    changes = np.subtract(scores(results, task, "acc", **where), scores(results, task, "acc", arm="clean"))
    assert figure(results, task, "acc_difference", **where)["value"] == pytest.approx(changes.mean())


def test_a_group_aggregates_each_task_in_its_own_way(run, write):
    write(
        "f.py",
        "def most(values):\n    return max(values)\ndef given(doc, results):\n    return {'n': doc['n']}",
    )
    write("rows.jsonl", [{"n": n} for n in (1, 2, 6)])
    for name, how in ("a", "mean"), ("b", "!function f.most"):
        keys = "dataset_path: rows.jsonl\ndoc_to_text: '{{n}}'\nprocess_results: !function f.given"
        write(f"{name}.yaml", f"task: {name}\n{keys}\nmetric_list: [{{metric: n, aggregation: {how} }}]")
    for order in "a, b", "b, a":
        write("g.yaml", f"group: g\ntask: [{order}]\naggregate_metric_list: [{{metric: n}}]")
        assert run("g.yaml")["results"]["g"]["n,none"] == (3 + 6) / 2


def test_folds_split_the_rows_by_content_and_bounds_compare_numbers():
    rows = [{"n": str(n % 50)} for n in range(100)]

    def chosen(**keys):
        return {each.fields["n"] for each in choose_documents(Data(dataset_path="x", **keys), rows, 0)}

    first, second = chosen(fold="1/2"), chosen(fold="2/2")
    assert len(first) + len(second) == len(first | second) == 50
    assert chosen(fold="1-2/3") == chosen(fold="1/3") | chosen(fold="2/3")
    assert chosen(where={"n": {"at_least": 9, "at_most": 11}}) == {"9", "10", "11"}


def test_perplexity_is_per_token_and_its_ratio_is_to_the_clean_model(run):
    results = run("wikitext_quality", vector="v.npy", layer=1, strength=2)
    texts = [row["doc"]["text"] for row in results["samples"]["wikitext_quality"] if row["arm"] == "clean"]

    def perplexity(steering):
        tokens = [TOKENIZER.encode(text) for text in texts]
        total = sum(oracle.log_likelihood(MODEL, each[:1], each[1:], steering)[0] for each in tokens)
        return math.exp(-total / sum(len(each) - 1 for each in tokens))

    clean, steered = perplexity(None), perplexity(Intervention({1: VECTOR}, 2))
    assert len(texts) == 6
    assert figure(results, "wikitext_quality", "perplexity", arm="clean")["value"] == pytest.approx(
        clean, rel=1e-4
    )
    ratio = figure(results, "wikitext_quality", "perplexity_ratio")
    assert ratio["ci_low"] < ratio["value"] == pytest.approx(steered / clean, rel=1e-4)


def test_an_adapter_is_set_against_its_base_model(run):
    results = run("quality", model=with_lora(tiny_model(max_position_embeddings=1024)))
    base, adapted = (
        figure(results, "wikitext_quality", "perplexity", adapter_scale=s)["value"] for s in (0, 1)
    )
    assert base != adapted
    assert figure(results, "wikitext_quality", "perplexity_ratio")["value"] == pytest.approx(adapted / base)
    # Three problems that both models fail do not show that the two are equal.
    unchanged = figure(results, "gsm8k_quality", "exact_match_difference,strict-match")
    limit = stats.binomtest(0, 3).proportion_ci().high
    assert (unchanged["ci_low"], unchanged["value"], unchanged["ci_high"]) == pytest.approx(
        (-limit, 0, limit)
    )


def test_geometry_equals_a_direct_computation(run, mirror):
    assert run("geometry", dry_run=True)["arms"][0]["documents"] == 10
    results = run("geometry")
    data = Data(dataset_path="stanfordnlp/sst2")
    train, test = (Datasets(mirror).rows(data, split, ()) for split in ("train", "validation"))
    fitted, scored = (
        [oracle.forward(MODEL, TOKENIZER.encode(row["sentence"]), 1)[1] for row in rows]
        for rows in (train, test)
    )
    views = {
        "probe_raw": lambda x: x,
        "probe_unit": lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
        "probe_norm": lambda x: np.linalg.norm(x, axis=1, keepdims=True),
    }
    for layer in range(DEPTH):
        for name, start in {"norm_cv_last": -1, "norm_cv_all": 0, "norm_cv_after_first": 1}.items():
            norms = np.concatenate([each[layer][start:].norm(dim=1) for each in scored])
            assert figure(results, "geometry", name, read_layer=layer)["value"] == pytest.approx(
                stats.variation(norms), rel=1e-3
            )
        for name, view in views.items():
            x, y = (view(np.array([each[layer][-1] for each in side])) for side in (fitted, scored))
            scaler = StandardScaler().fit(x)
            probe = LogisticRegression().fit(scaler.transform(x), train["label"])
            assert figure(results, "geometry", name, read_layer=layer)["value"] == pytest.approx(
                probe.score(scaler.transform(y), test["label"])
            )


def test_angle_norm_joins_effect_and_costs_for_all_32_settings(run):
    results = run("angle_norm", limit=2, set=FEW_TEXTS)
    (table,) = results["tradeoffs"]
    steered = [point for point in table["points"] if point["arm"] == "steered"]
    assert len(steered) == 32
    for point in steered:
        where = {axis: point[axis] for axis in ("operator", "strength", "norm_scale")}
        ratio = figure(results, "angle_norm_wikitext", "perplexity_ratio", **where)
        assert point["figures"]["perplexity_ratio"]["value"] == ratio["value"]
        assert {"positive", "acc_difference", "concept_score", "norm_ratio"} <= set(point["figures"])
    assert any(point["front"] for point in steered)


def test_the_audit_with_and_without_a_concept(run, cli, mirror):
    options = {"vector": "v.npy", "layer": 1, "limit": 3, "strength": "kl=0.01,1"}
    (bare,) = run("vector_audit", set=FEW_TEXTS, **options)["tradeoffs"]
    assert (bare["effect"], {point["arm"] for point in bare["points"]}) == (
        "reply_change",
        {"steered", "random"},
    )

    loose = {"tradeoff.at_most.perplexity_ratio": 1e6, "tradeoff.at_least": {"acc_difference": -1}}
    results = run("vector_audit", concept="{{tea}}", set=FEW_TEXTS | loose, **options)
    (table,) = results["tradeoffs"]
    assert (table["effect"], [point["strength"] for point in table["strongest"]]) == ("concept_present", [1])
    for task in "vector_audit_effect", "vector_audit_mmlu":
        assert all(
            ("about {{tea}}." in row["prompt"]) == (row["arm"] == "prompted")
            for row in results["samples"][task]
        )
    # All three tasks steer by the same amounts.
    assert (
        len(
            {
                (row["strength"], row["achieved"]["coefficient"])
                for rows in results["samples"].values()
                for row in rows
                if row["achieved"]
            }
        )
        == 2
    )


def test_the_audit_prints_its_table_and_survives_rescoring(run, cli, mirror):
    MODEL.save_pretrained("model")
    TOKENIZER.save_pretrained("model")
    options = "--vector=v.npy", "--layer=1", "--strength=1e-5", "--limit=2", "--gen_kwargs=max_gen_toks=4"
    status, out, _ = cli("--model", "model", "--tasks", "vector_audit", "--dataset_root", mirror, *options)
    assert status == 0
    finding = out[out.index("vector_audit: * marks") :]
    assert "Strongest within it: layer 1, strength 1e-05 (coefficient 1e-05)" in finding
    assert finding in cli("judge", "results", "--judge", "length")[1]


@pytest.mark.parametrize(
    ("tasks", "options", "cause"),
    [
        ("vector_audit", {}, "needs a vector: give one with --vector"),
        ("vector_audit", {"vector": "v.npy"}, "give it with --layer"),
        ("vector_audit", {"vector": "concept_mean_diff", "layer": 1}, "must steer alike"),
        ("mmlu_quality", {"concept": "tea"}, "no selected task takes a concept"),
        ("mmlu_quality", {"set": {"tradeoff.effect": "acc"}}, "no selected group has a tradeoff"),
        ("angle_norm", {"set": {"tradeoff.effect": "positiv"}}, "did you mean 'positive'"),
        ("truthfulqa_steer", {"set": {"fold": None}}, "also scored"),
    ],
)
def test_bad_input(run, tasks, options, cause):
    with pytest.raises(InputError, match=cause):
        run(tasks, **options)


def test_the_front_and_the_strongest_setting_on_planted_figures():
    planted = {-1: (0.0, 1.05), 1: (0.5, 1.1), 2: (0.4, 1.15), 3: (0.9, 1.5), 4: (0.8, 1.19), 5: (1.0, 1.0)}
    rows = [
        metric_estimate(metric, "steered", Axes(strength=strength), Estimate(value), 9, int(strength == 5))
        for strength, values in planted.items()
        for metric, value in zip(("effect", "cost"), values, strict=True)
    ]
    table = tradeoff("g", TradeoffRules(effect=["effect"], at_most={"cost": 1.2}), rows, []).as_saved()
    assert [point["strength"] for point in table["points"] if point["front"]] == [-1, 1, 3, 4]
    assert [point["strength"] for point in table["strongest"]] == [-1, 2]
