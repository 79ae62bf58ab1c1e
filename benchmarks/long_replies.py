"""A sweep of 128-token replies, steered at every token, against a per-row hook and batched `generate`."""

import json
import tempfile
from pathlib import Path
from unittest import mock

import hooks
import numpy as np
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

from steering_harness import evaluate
from steering_harness.backends.hf import hardware
from steering_harness.files.catalog import SHIPPED
from steering_harness.steering.layers import resolve_layers

STRENGTHS = [float(strength) for strength in range(-6, 7) if strength]
BATCH_SIZES = 48, 96, 192


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--tokens", type=int, default=128)
    arguments = parser.parse_args()
    model, tokenizer = loaded(arguments.model, arguments.device)
    (layer,) = resolve_layers("75%", model.config.num_hidden_layers)
    vector = 2 * torch.randn(model.config.hidden_size, generator=torch.Generator().manual_seed(0))
    rows = shipped_rows("tasks/audit/requests.jsonl")[: max(BATCH_SIZES) // len(STRENGTHS)]
    requests = [row["request"] for row in rows]
    trials = [(request, strength) for strength in STRENGTHS for request in requests]

    def with_hook(own, tokens):
        additions = torch.stack([strength * vector for _, strength in own])
        questions = [request for request, _ in own]
        return dict(
            zip(
                own,
                hooks.steered_throughout(model, tokenizer, questions, additions, layer, tokens),
                strict=True,
            )
        )

    def with_evaluate(folder, tokens):
        task = {
            "task": "long",
            "dataset_path": str(SHIPPED / "tasks/audit/requests.jsonl"),
            "limit": len(requests),
            "shuffle": False,
        }
        task |= {"prompt_format": "auto", "doc_to_text": "request", "judges": ["coherence"]}
        (folder / "long.yaml").write_text(
            json.dumps(task | {"generation_kwargs": {"max_gen_toks": tokens, "until": []}})
        )
        np.save(folder / "vector.npy", vector.numpy())
        options = {"vector": folder / "vector.npy", "layer": layer, "strength": STRENGTHS, "no_cache": True}
        rows = evaluate(model, folder / "long.yaml", tokenizer=tokenizer, **options)["samples"]["long"]
        return {(row["question"], row["strength"]): row["response"] for row in rows}

    with tempfile.TemporaryDirectory() as folder:
        # Imports and first calls are not what is being timed.
        with_hook(trials[:2], 2)
        with_evaluate(Path(folder), 1)
        runs = {size: timed(with_hook, trials[:size], arguments.tokens) for size in BATCH_SIZES}
        scaled = {size: round(seconds * len(trials) / size, 1) for size, (seconds, _) in runs.items()}
        expected = runs[len(trials)][1]
        print(f"{len(trials)} trials, {len(set(expected.values()))} distinct replies")
        print(f"Hook, seconds by batch size (one batch, scaled up): {scaled}")
        title = f"{arguments.model}, {machine(arguments.device)}"
        print_header(title, "Method", "Seconds", "Limit", "Against the fastest hook", "Equal replies")

        def report(label):
            with matrix_limit() as limit:
                seconds, replies = timed(with_evaluate, Path(folder), arguments.tokens)
            same = sum(replies[trial] == expected[trial] for trial in trials)
            print_row(
                label, seconds, limit(), ratio(min(scaled.values()), seconds), f"{same} of {len(trials)}"
            )

        report("`evaluate`")
        if hardware.prefers_onednn() and model.device.type == "cpu":
            with mock.patch.object(hardware, "prefers_onednn", return_value=False):
                report("`evaluate`, without oneDNN")


if __name__ == "__main__":
    main()
