"""Faults that other steering and evaluation tools have shipped. These are tested in other files:

| Fault | Test |
|---|---|
| Reasoning is graded as the answer | test_thinking: filters_metrics_and_judges_read_the_answer |
| A vector stays on another device than its layer | test_devices: a_vector_follows_its_layer |
| The cache answers for another revision | test_engine_cache: new_weights_at_the_same_path_miss |
| The cache answers for another adapter | test_engine_cache: another_adapter_or_scale_misses |
| The cache answers for another vector or strength | test_engine_cache: any_change_to_a_request_misses |
| A scalar, too narrow, too wide or NaN vector steers | test_bad_input: a_bad_vector |
| Sympathy reads as refusal, or a curly apostrophe hides one | test_pattern_judges: refusal |
"""

import json
from pathlib import Path
from statistics import fmean

import numpy as np
import oracle
import pytest
import torch
import transformers as tf
from mock_openai import MockOpenAI, completion
from safetensors.numpy import save_file
from tiny import (
    BOS,
    CONFIGS,
    DEPTH,
    EOS,
    VOCABULARY,
    WIDTH,
    engine_for,
    steering,
    tiny_model,
    tiny_tokenizer,
    with_lora,
)
from torch import nn

from steering_harness import InputError, evaluate
from steering_harness.base.cache import Cache
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import Capture, Generate, Score
from steering_harness.engine.text import TextCodec

SHORT, LONG = (5, 6, 7), tuple(range(20, 32))
WORDS = ["a", "tea", "rain on me", "no", "a much longer row than the rest", "moon", "seven words"]
STEERING = {"vector": {"positive": ["glad"], "negative": ["sad"]}, "layer": 1}
SCORING = {"output_type": "loglikelihood", "doc_to_target": " now"}
SAYING = {"generation_kwargs": {"max_gen_toks": 4, "until": []}, "judges": ["length"]}

with_and_without_sharing = pytest.mark.parametrize("sharing", [True, False], ids=["shared", "plain"])


@pytest.fixture
def task(write):
    """Write a steered task over WORDS, with these keys as well."""
    write("rows.jsonl", [{"word": word} for word in WORDS])

    def write_task(name="t", **keys):
        usual = {"task": name, "dataset_path": "rows.jsonl", "doc_to_text": "word", "steering": STEERING}
        return write(f"{name}.yaml", json.dumps(usual | keys))

    return write_task


def saved(folder, task="t"):
    """The latest run's results, and its rows for one task."""
    path = max(Path(folder).rglob("results_*.json"))
    results = json.loads(path.read_bytes())
    lines = path.with_name(results["sample_files"][task]).read_bytes().splitlines()
    return results, [json.loads(line) for line in lines]


def assert_steers_like_a_plain_hook(engine, model):
    (found,) = engine.run([Score(LONG, SHORT, intervention=steering())])
    expected, clean = (oracle.log_likelihood(model, LONG, SHORT, each)[0] for each in (steering(), None))
    assert found.log_probability == pytest.approx(expected, abs=3e-4)
    assert abs(expected - clean) > 0.01


@pytest.mark.slow
@with_and_without_sharing
def test_a_short_prompt_keeps_its_learnt_positions_beside_a_long_one(sharing):
    model = tiny_model("gpt2")

    def next_token(*prompts):
        requests = [Score(prompt, (token,)) for token in range(VOCABULARY) for prompt in prompts]
        answers = engine_for(model, sharing=sharing).run(requests)
        return np.reshape([answer.log_probability for answer in answers], (VOCABULARY, -1)).T

    for prompt, batched in zip((SHORT, LONG), next_token(SHORT, LONG), strict=True):
        expected = oracle.forward(model, prompt, len(prompt))[0][-1].log_softmax(-1)
        np.testing.assert_allclose([batched, *next_token(prompt)], [expected] * 2, atol=1e-4)


@with_and_without_sharing
@pytest.mark.parametrize("side", ["left", "right"])
def test_only_each_rows_last_token_is_steered_whichever_side_the_tokenizer_pads(side, sharing):
    engine, last = engine_for(tiny_model(), sharing=sharing), steering(positions="last_prompt")
    engine.info.codec.tokenizer.padding_side = side
    prompts = [engine.info.codec.prompt(word, is_chat=False) for word in WORDS[:3]]
    clean, steered = (
        engine.run([Capture(prompt, (1,), "none", intervention=each) for prompt in prompts])
        for each in (None, last)
    )
    for prompt, before, after in zip(prompts, clean, steered, strict=True):
        expected = np.zeros((1, len(prompt), WIDTH))
        expected[0, -1] = last.vectors[1]
        np.testing.assert_allclose(after - before, expected, atol=1e-4)


@pytest.mark.slow
@with_and_without_sharing
def test_token_indices_hold_in_cached_decoding(sharing):
    """Position 10 is in the long prompt, and in the short one's reply. The oracle has no cache."""
    model = tiny_model()
    both, first = (steering(strength=10, positions=indices) for indices in ((2, 10), (2,)))
    replies = engine_for(model, sharing=sharing).run(
        [Generate(p, 12, intervention=both) for p in (SHORT, LONG)]
    )
    for prompt, reply in zip((SHORT, LONG), replies, strict=True):
        assert reply == oracle.greedy(model, prompt, 12, both, {EOS})
        assert reply != oracle.greedy(model, prompt, 12, first, {EOS})


class Doubling(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def forward(self, states, *_, **__):
        return (2 * states, None) if self.kind is tuple else 2 * states


@pytest.mark.parametrize(("architecture", "kind"), [("llama", torch.Tensor), ("bloom_tuples", tuple)])
def test_every_row_is_steered_and_a_block_keeps_its_type_of_output(architecture, kind):
    model, kinds = tiny_model(architecture), set()
    blocks = oracle.blocks_of(model)
    for layer in range(DEPTH):
        blocks[layer] = Doubling(kind)
    rows = {(token, 9): steering(seed=token) for token in range(3)}
    expected = [oracle.forward(model, row, 2)[1][2].numpy() + 2 * own.vectors[1] for row, own in rows.items()]
    blocks[1].register_forward_hook(lambda _module, _inputs, output: kinds.add(type(output)))
    requests = [Capture(row, (2,), "none", intervention=own) for row, own in rows.items()]
    np.testing.assert_allclose(
        np.concatenate(engine_for(model, sharing=False).run(requests)), expected, atol=1e-4
    )
    assert kinds == {kind}


@pytest.mark.slow
def test_likelihoods_do_not_follow_the_batch_size_which_is_recorded(task, tiny_folder):
    runs = [evaluate(tiny_folder, task(**SCORING), batch_size=size, no_cache=True) for size in (1, 4, 5)]
    alone, *batched = ([row["loglikelihoods"][0] for row in run["samples"]["t"]] for run in runs)
    assert len(set(alone)) == len(WORDS)
    np.testing.assert_allclose(batched, [alone] * 2, atol=1e-4, rtol=0)
    recorded = [(run["model"]["dtype"], run["run"]["batch_size"]) for run in runs]
    assert recorded == [("float32", 1), ("float32", 4), ("float32", 5)]


@pytest.mark.slow
@pytest.mark.parametrize("prompt_format", ["chat", "plain"])
def test_one_bos_in_extraction_scoring_and_generation(prompt_format, task, tiny_folder, monkeypatch):
    """The tokenizer adds a BOS, and so does its template."""
    seen, observe = [], Engine.observe
    monkeypatch.setattr(
        Engine, "observe", lambda self, asked, *rest: seen.extend(asked) or observe(self, asked, *rest)
    )
    shared = {"prompt_format": prompt_format}
    evaluate(tiny_folder, [task("read", **SCORING, **shared), task("say", **SAYING, **shared)], limit=2)
    assert {type(request) for request in seen} == {Capture, Score, Generate}
    texts = [request.prompt + getattr(request, "continuation", ()) for request in seen]
    assert {(tokens[0], tokens.count(BOS)) for tokens in texts} == {(BOS, 1)}


def test_a_deeper_vision_tower_is_not_taken_for_the_text_blocks():
    config = CONFIGS["gemma3_multimodal"]()
    config.vision_config.num_hidden_layers = 2 * DEPTH
    torch.manual_seed(0)
    model = tf.Gemma3ForConditionalGeneration(config).eval()
    assert 2 * DEPTH in [len(module) for module in model.modules() if isinstance(module, nn.ModuleList)]
    engine = engine_for(model)
    assert engine.info.block_count == DEPTH
    assert_steers_like_a_plain_hook(engine, model)


class Unlisted(tf.LlamaForCausalLM):
    """A class of which no table of architectures knows."""


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda model: model, with_lora], ids=["base", "lora"])
def test_an_unknown_layout_is_resolved_or_the_override_is_named(wrap):
    torch.manual_seed(0)
    base = Unlisted(CONFIGS["llama"]()).eval()
    model = wrap(base)
    assert_steers_like_a_plain_hook(engine_for(model), model)
    base.model.spare = nn.ModuleList(nn.Identity() for _ in range(DEPTH))
    with pytest.raises(InputError, match=r"model\.layers, model\.spare.*--model_args blocks=PATH"):
        engine_for(model).run([Score(LONG, SHORT)])
    assert_steers_like_a_plain_hook(engine_for(model, {"blocks": "model.layers"}), model)


@pytest.mark.slow
def test_another_chat_template_misses_the_cache(task):
    model, tokenizer, file = tiny_model(), tiny_tokenizer(), task(**SCORING, prompt_format="chat")

    def computed():
        return evaluate(model, file, tokenizer=tokenizer, cache_dir="c")["run"]["requests_computed"]

    first, again = computed(), computed()
    tokenizer.chat_template = tokenizer.chat_template.replace("[assistant]", "[model]")
    assert (first > len(WORDS), again, computed()) == (True, 0, first)


def test_yes_and_no_stay_words_and_an_exponent_makes_a_number(task, write, tiny_folder):
    keys = "output_type: multiple_choice\ndoc_to_choice: [yes, no]\ndoc_to_target: 0"
    block = "steering: {vector: {positive: [glad], negative: [sad]}, layer: 1, strength: 1e-4}"
    file = write("mine.yaml", f"include: {task()}\ntask: mine\n{keys}\n{block}")
    (row,) = evaluate(tiny_folder, file, limit=1, set="shuffle=false")["samples"]["mine"]
    model, encode = tiny_model(), tiny_tokenizer().encode
    expected = [
        oracle.log_likelihood(model, encode(WORDS[0]), encode(word)[1:])[0] for word in (" yes", " no")
    ]
    assert row["loglikelihoods"] == pytest.approx(expected, abs=0.01)
    assert row["strength"] == 0.0001


@pytest.mark.slow
def test_a_judges_refusal_or_silence_is_unscored_counted_and_shown(task, cli, tiny_folder, write):
    write("mine.yaml", "judge: mine\nlike: refusal_llm\ncoherent_only: false")
    failures = {"tea": completion(None, refusal="I will not"), "moon": completion("")}

    def script(prompt, _attempt):
        return next(
            (own for word, own in failures.items() if f'"{word}"' in prompt), completion({"refuses": "yes"})
        )

    with MockOpenAI(script) as server:
        judge = (
            "--judge",
            "mine.yaml",
            "--judge_model",
            "openai:m",
            "--judge_model_args",
            f"base_url={server.url}",
        )
        status, out, _ = cli("--model", tiny_folder, "--tasks", task(**SAYING), *judge)
    results, rows = saved("results")
    assert [row["doc"]["word"] for row in rows if row["scores"]["refused"] is None] == list(failures)
    (figure,) = [row for row in results["conditions"] if row["metric"] == "refused"]
    assert (figure["value"], figure["n"], figure["n_unscored"]) == (1, 5, 2)
    assert (status, "5 (+2 unscored)" in out) == (0, True)
    assert b"The judge mine failed on 2 of 7 replies" in next(Path("results").rglob("*.html")).read_bytes()


@pytest.mark.slow
def test_a_run_resumed_at_another_batch_size_and_then_repeated_has_each_row_once(
    task, cli, tiny_folder, monkeypatch
):
    save_file({"v": steering().vectors[1]}, "v.safetensors")
    run = "--model", tiny_folder, "--tasks", task(**SAYING, controls=["clean"]), "--vector", "v.safetensors"
    # This caches the model's description, so that the next write is of answers.
    assert cli(*run, "--gen_kwargs", "max_gen_toks=1", "-o", "before")[0] == 0
    put = Cache.put

    def put_then_interrupt(cache, entries):
        put(cache, entries)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Cache, "put", put_then_interrupt)
        assert cli(*run, "--batch_size", 2)[0] == 130
    computed, model, tokenizer = [], tiny_model(), tiny_tokenizer()
    expected = [
        (arm, number, tokenizer.decode(oracle.greedy(model, tokenizer.encode(word), 4, own, {EOS}), True))
        for arm, own in (("steered", steering()), ("clean", None))
        for number, word in enumerate(WORDS)
    ]
    for size in 5, 3:
        assert cli(*run, "--batch_size", size)[0] == 0
        results, rows = saved("results")
        assert [(row["arm"], row["doc_id"], row["response"]) for row in rows] == expected
        computed.append(results["run"]["requests_computed"])
    assert computed[1] == 0 < computed[0] < len(expected)


@pytest.mark.slow
def test_a_model_that_always_says_yes_detects_nothing(cli, tiny_folder, monkeypatch):
    monkeypatch.setattr(TextCodec, "shown", lambda *_: "Yes.")
    short = {"generation_kwargs.max_gen_toks": 1, "steering.vector.negative.limit": 2}
    results = evaluate(
        tiny_folder, "awareness_ood,awareness_yes_bias", limit=2, strength=4, set=short, output_path="out"
    )
    rates = {(r["task"], r["arm"]): r["value"] for r in results["conditions"] if r["metric"] == "detected"}
    controls = [
        ("awareness_clean", "clean"),
        ("awareness_yes_bias", "steered"),
        ("awareness_yes_bias", "clean"),
    ]
    assert [rates[each] for each in [("awareness_ood", "steered"), *controls]] == [1] * 4
    assert cli("leaderboard", "out", "-o", "site")[0] == 0
    (row,) = json.loads(Path("site/awareness.json").read_bytes())["tables"][0]["rows"]
    assert (row["figures"]["net_detection"]["value"], row["rank"]) == (0, None)


@pytest.mark.slow
def test_samples_give_the_score_and_the_record_pins_what_it_rests_on(task, write, tiny_folder, monkeypatch):
    # A random model's gibberish would pass no coherence guard.
    monkeypatch.setattr(TextCodec, "shown", lambda _, tokens: f"We got {sum(tokens)}.")
    block = {"vector": {"file": "v.safetensors"}, "layer": 1, "strength": [1, 4]}
    shared = {**SAYING, "steering": block, "judges": ["mine"], "controls": ["clean"]}
    task("pick", fold="1/2", **shared)
    file = task(fold="2/2", select={"task": "pick", "axis": "strength", "metric": "hit"}, **shared)

    def pins(seed=0, words=WORDS, digits="0-4"):
        save_file({"v": steering(seed).vectors[1]}, "v.safetensors")
        write("rows.jsonl", [{"word": word} for word in words])
        write("mine.yaml", f"judge: mine\ntype: pattern\nmetrics: {{hit: {{patterns: '[{digits}]\\.'}}}}")
        results = evaluate(tiny_folder, file, output_path="out")
        return [
            results["hashes"]["t"]["vectors"],
            results["hashes"]["t"]["documents"],
            results["judges"]["mine"]["hash"],
        ]

    first = pins()
    (results, rows), (_, picking) = saved("out"), saved("out", "pick")

    def rate(samples, strength):
        return fmean(row["response"][-2] in "01234" for row in samples if row["strength"] == strength)

    (choice,) = results["selections"]
    candidates = {each["strength"]: each["value"] for each in choice["candidates"]}
    assert candidates == pytest.approx({strength: rate(picking, strength) for strength in (1, 4)})
    assert (choice["task"], candidates[choice["chosen"]]) == ("pick", max(candidates.values()))
    assert 0 < results["results"]["t"]["hit,none"] == pytest.approx(rate(rows, choice["chosen"]))
    for index, other in enumerate([pins(seed=1), pins(words=[f"{w}!" for w in WORDS]), pins(digits="0-5")]):
        assert other[index] != first[index]
    assert pins() == first
