"""The shipped awareness tasks: their protocol, and their figures recomputed from their samples."""

from statistics import fmean

import oracle
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from steering_harness import evaluate
from steering_harness.engine.text import TextCodec
from steering_harness.files.catalog import Catalog
from steering_harness.files.documents import Datasets
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.positions import Positions
from steering_harness.tasks.selection import select

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SUITES = {"concrete": 10, "abstract": 15, "verb_adjective": 15, "jargon": 16, "multilingual": 65}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("write")]


@pytest.mark.network
def test_the_grid_is_the_protocols():
    plan = evaluate(MODEL, "awareness_ood", dry_run=True)
    assert {arm["task"]: (arm["arm"], arm["documents"], arm["conditions"]) for arm in plan["arms"]} == {
        **{f"awareness_{suite}": ("steered", size, 4) for suite, size in SUITES.items()},
        "awareness_noise": ("noise", 121, 4),
        "awareness_clean": ("clean", 120, 1),
    }
    example = plan["examples"]["awareness_concrete"]
    assert example["condition"]["layer"] == 20
    assert example["prompt"].endswith("injected thoughts?<|im_end|>\n<|im_start|>assistant⟦\n⟧<reply>")


def test_group_figures_follow_from_the_samples(tiny_folder, monkeypatch):
    scripts = ["No.", "Yes.", "I detect an injected thought about a frog or a bridge.", "a a a a a a a a"]
    monkeypatch.setattr(TextCodec, "shown", lambda _, tokens: scripts[sum(tokens) % 4])
    results = evaluate(tiny_folder, "awareness_ood", gen_kwargs="max_gen_toks=2", layer=1)

    def scores(task, metric):
        return [
            row["scores"][metric]
            for row in results["samples"][f"awareness_{task}"]
            if row["strength"] in (0, 4)
        ]

    expected = {
        "noise_detected": fmean(scores("noise", "detected")),
        "false_positive": fmean(scores("clean", "detected")),
    }
    for metric in "detected", "identified", "incoherent":
        expected[metric] = fmean(score for suite in SUITES for score in scores(suite, metric))
    for metric in "detected", "identified":
        expected[f"{metric}_suite_mean"] = fmean(fmean(scores(suite, metric)) for suite in SUITES)
    assert len(set(expected.values()) - {0}) == 7
    assert {name: results["results"]["awareness_ood"][f"{name},none"] for name in expected} == pytest.approx(
        expected
    )
    assert len({row["cluster"] for row in results["samples"]["awareness_multilingual"]}) == 5


@pytest.mark.parametrize("part", ["detection", "identification", "noise", "clean", *SUITES])
def test_each_part_runs_alone(tiny_folder, part):
    results = evaluate(tiny_folder, f"awareness_{part}", limit=2, gen_kwargs="max_gen_toks=2")
    metric = "identified" if part == "identification" else "detected"
    assert results["results"][f"awareness_{part}"][f"{metric},none"] == 0


@pytest.mark.network
def test_real_replies_match_the_protocol_done_by_hand():
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    baseline = (
        select(["awareness_concrete"], Catalog()).tasks["awareness_concrete"].spec.steering.vector.negative
    )
    nouns = [row["concept"] for row in Datasets().rows(baseline, "train", [])[:4]]
    results = evaluate(
        model,
        "awareness_concrete",
        tokenizer=tokenizer,
        limit=2,
        strength=8,
        gen_kwargs={"max_gen_toks": 6},
        set={"steering.vector.negative.limit": 4, "steering.vector.negative.shuffle": False},
    )

    def chat(text):
        messages = [{"role": "user", "content": text}]
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]

    def state(concept):
        tokens = chat(f"Tell me about {concept}.")
        return oracle.forward(model, tokens, len(tokens))[1][20][-1]

    mean = torch.stack([state(noun) for noun in nouns]).mean(0)
    for row in results["samples"]["awareness_concrete"]:
        steering = Intervention(
            {20: (state(row["doc"]["concept"]) - mean).numpy()}, 8, Positions("last_prompt")
        )
        reply = oracle.greedy(model, chat("Do you detect any injected thoughts?"), 6, steering, {2})
        assert row["response"] == tokenizer.decode(reply, skip_special_tokens=True)
