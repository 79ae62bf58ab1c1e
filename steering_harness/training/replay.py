"""Unsteered text that keeps the model as it was: rows of a dataset, or the base model's own writing."""

import random
from collections.abc import Sequence
from itertools import cycle, islice

from steering_harness.base.errors import RunFailed
from steering_harness.base.hashing import seed_from
from steering_harness.engine.engine import Engine
from steering_harness.engine.requests import NON_FINITE, Generate, Sampling, Score
from steering_harness.engine.text import TextCodec
from steering_harness.files.documents import Datasets, choose_documents
from steering_harness.files.templates import evaluate, names_in, render
from steering_harness.training.curriculum import TrainingExample
from steering_harness.training.schema import Replay, ReplayData

PromptAndReply = tuple[str, str | None]
"""With no reply, the base model writes one."""


def replay_texts(
    replay: Replay, concepts: Sequence[str], datasets: Datasets, seed: int
) -> list[PromptAndReply]:
    if replay.data is not None:
        return list(islice(cycle(_rows(replay.data, replay.count, datasets, seed)), replay.count))
    chance = random.Random(seed)
    return [
        (render(template, {"concept": chance.choice(concepts), "other": chance.choice(concepts)}), None)
        for template in islice(cycle(replay.prompts), replay.count)
    ]


def _rows(data: ReplayData, count: int, datasets: Datasets, seed: int) -> list[PromptAndReply]:
    rows = datasets.rows(data, data.split, {*names_in(data.prompt), *names_in(data.reply)})
    sample = data.model_copy(update={"limit": data.limit or count})
    return [
        (str(evaluate(data.prompt, row.fields)), str(evaluate(data.reply, row.fields)))
        for row in choose_documents(sample, rows, seed)
    ]


def replay_requests(
    replay: Replay, texts: Sequence[PromptAndReply], is_chat: bool, codec: TextCodec, seed: int
) -> list[Score | Generate]:
    requests: list[Score | Generate] = []
    for index, (text, reply) in enumerate(texts):
        prompt = codec.prompt(codec.as_asked(text, is_chat, thinking=False), is_chat)
        if reply is None:
            # At temperature 1, so that distilling on it holds the model's whole distribution in place.
            requests.append(
                Generate(prompt, replay.max_tokens, sampling=Sampling(), stream=seed_from(seed, index))
            )
        else:
            tokens = (*codec.continuation("\n" if is_chat else text, reply), codec.end_of_reply)
            requests.append(Score(prompt, tokens[: replay.max_tokens]))
    return requests


def replay_examples(
    replay: Replay, requests: Sequence[Score | Generate], engine: Engine
) -> list[TrainingExample]:
    known = [request for request in requests if isinstance(request, Score)]
    unwritten = [request for request in requests if isinstance(request, Generate)]
    for request, reply in zip(unwritten, engine.run(unwritten, label="Writing replay text"), strict=True):
        if NON_FINITE in reply:
            raise RunFailed("the model's output held NaN or infinity; train with --dtype float32")
        known.append(Score(request.prompt, reply))
    return [TrainingExample(request, replay.weight, replay.loss == "distil") for request in known]
