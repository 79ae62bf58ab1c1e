"""A recipe's steps, against a loop that takes one example at a time with a hook, on the same examples.

Both use one model, adapter, dtype and optimizer. Reading vectors and writing replay text are not timed.
"""

import argparse
import time

import torch

from steering_harness.cache import Cache, default_cache_dir
from steering_harness.engine.engine import Engine
from steering_harness.files.catalog import Catalog
from steering_harness.tasks.documents import Datasets
from steering_harness.tasks.overrides import resolved
from steering_harness.training.course import Course
from steering_harness.training.learner import Learner
from steering_harness.training.options import TrainOptions
from steering_harness.training.pipeline import source_for


def add_gradient(model, block, lesson, batch_size):
    request = lesson.request
    tokens = torch.tensor([request.prompt + request.continuation[:-1]], device=model.device)

    def inject(_module, _inputs, states):
        if steering := request.intervention:
            (vector,) = steering.vectors.values()
            states = states.clone()
            states[0, len(request.prompt) - 1] += steering.strength * torch.tensor(vector).to(states)
        return states

    def predictions():
        logits = model(tokens, use_cache=False, logits_to_keep=len(request.continuation)).logits
        return logits[0].float().log_softmax(-1)

    with block.register_forward_hook(inject):
        if lesson.distil:
            with torch.no_grad(), model.disable_adapter():
                base = predictions()
            loss = torch.nn.functional.kl_div(predictions(), base, reduction="sum", log_target=True)
        else:
            targets = torch.tensor(request.continuation, device=model.device)
            loss = torch.nn.functional.nll_loss(predictions(), targets, reduction="sum")
    loss = loss * lesson.weight / batch_size
    loss.backward()
    return loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama-like chat model"
    )
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--dtype")
    parser.add_argument("--steps", type=int, default=8)
    arguments = parser.parse_args()

    options, catalog = TrainOptions(output_path="unused", dtype=arguments.dtype), Catalog()
    source = source_for(arguments.model, options)
    with Engine(source, Cache(default_cache_dir())) as engine:
        definition = resolved(catalog.get("recipe", arguments.recipe), (), catalog)
        course = Course(definition, Datasets(options.dataset_root), engine, options.seed)
        curriculum = course.curriculum()
    with source.loaded() as weights:
        learner = Learner(weights, None, course.layer, course.recipe)

        def looped(batch, _progress):
            block = weights.model.layers[course.layer]
            loss = sum(add_gradient(learner.model, block, lesson, len(batch)) for lesson in batch)
            learner.optimizer.step()
            learner.optimizer.zero_grad()
            return loss

        # At progress 0 the learning rate is 0, so both see the same weights. The first step is a warm-up.
        seconds, losses = {learner.learn: 0.0, looped: 0.0}, {learner.learn: 0.0, looped: 0.0}
        for step in range(arguments.steps + 1):
            for method in seconds:
                start = time.perf_counter()
                losses[method] += method(curriculum.batch(step), 0.0) / (arguments.steps + 1)
                seconds[method] += (time.perf_counter() - start) / arguments.steps * (step > 0)
    print(f"{arguments.model}, {source.dtype}, {arguments.steps} steps of {course.recipe.batch_size}\n")
    print("| Method | Seconds a step | Against the loop | Mean loss |\n|---|---|---|---|")
    for name, method in ("one example at a time", looped), ("`train`", learner.learn):
        ratio = seconds[looped] / seconds[method]
        print(f"| {name} | {seconds[method]:.2f} | {ratio:.1f}× | {losses[method]:.2f} |")


if __name__ == "__main__":
    main()
