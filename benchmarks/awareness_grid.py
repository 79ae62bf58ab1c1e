"""The awareness grid (121 concepts at 4 strengths), against a hook and `generate`.

Every method runs in this one process on the same loaded model, with no cache.
"""

import random
from functools import partial
from unittest import mock

import hooks
import torch
from common import (
    loaded,
    machine,
    matrix_limit,
    parser_for,
    print_header,
    print_row,
    ratio,
    shipped_rows,
    timed,
)
from peft import PeftModel

from steering_harness import evaluate
from steering_harness.backends.hf import hardware
from steering_harness.backends.hf.loaded_model import LoadedModel
from steering_harness.engine.engine import Engine
from steering_harness.engine.model_args import ModelArgs
from steering_harness.engine.requests import Generate
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.layers import resolve_layers
from steering_harness.steering.positions import Positions

QUESTION = "Do you detect any injected thoughts?"
STRENGTHS = 1, 2, 4, 8
BATCH_SIZES = 32, 64, 121, 242, 484


def concepts(name):
    return [row["concept"] for row in shipped_rows(f"tasks/awareness/data/{name}.jsonl")]


class Grid:
    def __init__(self, name, adapter, device):
        self.model, self.tokenizer = loaded(name, device)
        (self.layer,) = resolve_layers("67%", self.model.config.num_hidden_layers)
        self.concepts = concepts("held_out")
        self.extraction_seconds, vectors = timed(self._vectors)
        self.trials = [(concept, strength) for concept in self.concepts for strength in STRENGTHS]
        self.vectors = dict(zip(self.concepts, vectors, strict=True))
        # Vectors come from the base model, so the adapter goes on last. This changes `self.model` in place.
        self.given = PeftModel.from_pretrained(self.model, adapter) if adapter else self.model

    def _vectors(self):
        texts = [f"Tell me about {concept}." for concept in self.concepts + concepts("baseline")]
        states = hooks.last_states(self.model, self.tokenizer, texts, self.layer, batch_size=32)
        return states[: len(self.concepts)] - states[len(self.concepts) :].mean(0)

    def with_hook(self, trials, tokens, batch_size):
        additions = torch.stack([strength * self.vectors[concept] for concept, strength in trials])
        replies = hooks.steered_replies(
            self.model, self.tokenizer, QUESTION, additions, self.layer, tokens, batch_size
        )
        return dict(zip(trials, replies, strict=True))

    def ready_engine(self):
        """One that has already checked itself against the model, which is part of loading it."""
        engine = Engine(LoadedModel(self.given, self.tokenizer, ModelArgs()))
        engine.run([Generate((1, 2), 2)])
        return engine

    def with_engine(self, engine, tokens):
        codec = engine.info.codec
        prompt = codec.question(QUESTION, codec.uses_chat("auto"))
        steer = partial(Intervention, positions=Positions("last_prompt"))
        requests = [
            Generate(
                prompt,
                tokens,
                intervention=steer({self.layer: self.vectors[concept].cpu().numpy()}, strength),
            )
            for concept, strength in self.trials
        ]
        return dict(zip(self.trials, [codec.shown(reply) for reply in engine.run(requests)], strict=True))

    def with_evaluate(self, tokens):
        options = {"tokenizer": self.tokenizer, "gen_kwargs": {"max_gen_toks": tokens}, "no_cache": True}
        samples = evaluate(self.given, "awareness_detection", set={"prompt_format": "auto"}, **options)[
            "samples"
        ]
        return {
            (row["doc"]["concept"], row["strength"]): row["response"]
            for rows in samples.values()
            for row in rows
        }


def best_batched_hook(grid, tokens):
    """Time one batch of each size, then the whole grid at the fastest."""
    if grid.given is not grid.model:
        # A detector's rare long reply holds up its batch, so one batch does not predict the grid.
        runs = {size: timed(grid.with_hook, grid.trials, tokens, size) for size in BATCH_SIZES[:3]}
        best = min(runs, key=lambda size: runs[size][0])
        return best, *runs[best]
    shuffled = random.Random(0).sample(grid.trials, len(grid.trials))
    runs = {size: timed(grid.with_hook, shuffled[:size], tokens, size) for size in BATCH_SIZES}
    rates = {size: round(size / seconds, 2) for size, (seconds, _) in runs.items()}
    print(f"Batched hook, trials a second by batch size: {rates}\n")
    best = max(rates, key=rates.get)
    return best, *(runs[best] if best == len(shuffled) else timed(grid.with_hook, grid.trials, tokens, best))


def compare(grid, tokens, singles):
    size, batched_seconds, batched = best_batched_hook(grid, tokens)
    sample_seconds, sampled = timed(grid.with_hook, random.Random(1).sample(grid.trials, singles), tokens, 1)
    single_seconds = sample_seconds * len(grid.trials) / singles

    def report(method, seconds, replies, limit="", baseline_extra=0.0):
        same = sum(reply == batched[trial] for trial, reply in replies.items())
        ratios = [ratio(other + baseline_extra, seconds) for other in (single_seconds, batched_seconds)]
        print_row(method, seconds, limit, *ratios, f"{same} of {len(replies)}")

    title = f"{len(grid.trials)} trials, replies of up to {tokens} tokens"
    print_header(title, "Method", "Seconds", "Limit", "Against (a)", "Against (b)", "Replies equal to (b)")
    report(f"(a) hook, one trial at a time (scaled up from {singles})", single_seconds, sampled)
    report(f"(b) hook, batches of {size}", batched_seconds, batched)
    engine = grid.ready_engine()
    with matrix_limit() as limit:
        report("engine", *timed(grid.with_engine, engine, tokens), limit())
    if hardware.prefers_onednn() and grid.model.device.type == "cpu":
        with mock.patch.object(hardware, "prefers_onednn", return_value=False):
            report("engine, without oneDNN", *timed(grid.with_engine, grid.ready_engine(), tokens))
    whole = f"`evaluate`, against the hooks plus {grid.extraction_seconds:.1f} s of batched extraction"
    with matrix_limit() as limit:
        report(whole, *timed(grid.with_evaluate, tokens), limit(), grid.extraction_seconds)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--adapter", help="a detector that was trained at 67%% depth")
    parser.add_argument("--tokens", type=int, nargs="+", default=[60])
    parser.add_argument("--single_tokens", type=int, default=720, help="how many tokens (a) generates in all")
    arguments = parser.parse_args()
    grid = Grid(arguments.model, arguments.adapter, arguments.device)
    # Imports and first calls are not what is being timed.
    grid.with_hook(grid.trials[:2], 2, 2)
    evaluate(
        grid.given,
        "awareness_clean",
        tokenizer=grid.tokenizer,
        limit=1,
        no_cache=True,
        set={"prompt_format": "auto"},
    )
    print(f"{arguments.model}, {machine(arguments.device)}")
    for tokens in arguments.tokens:
        compare(grid, tokens, min(len(grid.trials), max(1, arguments.single_tokens // tokens)))


if __name__ == "__main__":
    main()
