"""A recipe's steps, against a hook on one example at a time and on padded batches, with the same examples.

All use one model, adapter, dtype and optimizer. Reading vectors and writing replay text are not timed.
"""

from functools import partial
from statistics import fmean

import hooks
import torch
from common import matrix_limit, parser_for, print_header, print_row, ratio, timed
from torch.nn.functional import kl_div, nll_loss
from torch.nn.utils.rnn import pad_sequence

from steering_harness.base.cache import Cache
from steering_harness.base.cache_files import default_cache_dir
from steering_harness.engine.engine import Engine
from steering_harness.files.catalog import Catalog
from steering_harness.files.documents import Datasets
from steering_harness.tasks.overrides import resolved
from steering_harness.training.data import TrainingData
from steering_harness.training.learner import Learner, Step
from steering_harness.training.options import TrainOptions
from steering_harness.training.pipeline import backend_for

BATCH_SIZES = 1, 13, 26, 52


def add_gradients(model, layer, examples, step_size):
    """One padded batch. Logits are computed only where they are read."""
    base, requests = model.get_base_model(), [example.request for example in examples]
    tokens = pad_sequence([torch.tensor(request.inputs) for request in requests], batch_first=True)
    additions = torch.zeros(*tokens.shape, base.config.hidden_size)
    is_read = torch.zeros(tokens.shape, dtype=torch.bool)
    for row, request in enumerate(requests):
        is_read[row, len(request.prompt) - 1 : request.length] = True
        if steering := request.intervention:
            additions[row, len(request.prompt) - 1] = steering.strength * torch.tensor(
                steering.vectors[layer]
            )

    def predictions(rows):
        def inject(_module, _inputs, states):
            return states + additions[rows].to(states)

        with hooks.block(base, layer).register_forward_hook(inject):
            states = base.base_model(tokens[rows].to(base.device), use_cache=False).last_hidden_state
        logits = base.get_output_embeddings()(states[is_read[rows]])
        return logits.float().log_softmax(-1).split([len(requests[row].continuation) for row in rows])

    distilled, references = [row for row, example in enumerate(examples) if example.distil], iter(())
    if distilled:
        with torch.no_grad(), model.disable_adapter():
            references = iter(predictions(distilled))
    loss = 0
    for example, own in zip(examples, predictions(list(range(len(examples)))), strict=True):
        if example.distil:
            term = kl_div(own, next(references), reduction="sum", log_target=True)
        else:
            term = nll_loss(
                own, torch.tensor(example.request.continuation, device=own.device), reduction="sum"
            )
        loss = loss + term * example.weight / step_size
    loss.backward()
    return loss.item()


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--dtype")
    parser.add_argument("--steps", type=int, default=4)
    arguments = parser.parse_args()

    options, catalog = (
        TrainOptions(output_path="unused", dtype=arguments.dtype, device=arguments.device),
        Catalog(),
    )
    backend = backend_for(arguments.model, options)
    with Engine(backend, Cache(default_cache_dir())) as engine:
        definition = resolved(catalog.get("recipe", arguments.recipe), (), catalog)
        training_data = TrainingData(definition, Datasets(options.dataset_root), engine, options.seed)
        curriculum = training_data.curriculum()
    with backend.torch_model() as model:
        learner = Learner(model, None, training_data.layer, training_data.recipe)

        def with_hook(size, examples):
            examples = sorted(examples, key=lambda example: example.request.length)
            parts = [examples[start : start + size] for start in range(0, len(examples), size)]
            loss = sum(
                add_gradients(learner.model, training_data.layer, part, len(examples)) for part in parts
            )
            learner.optimizer.step()
            learner.optimizer.zero_grad()
            return loss

        # At progress 0 the learning rate is 0, so all see the same weights.
        methods = {"`train`": lambda examples: learner.learn(Step(examples, len(examples), 0.0, 0))}
        methods |= {f"hook, batches of {size}": partial(with_hook, size) for size in BATCH_SIZES}
        batches, ours = [curriculum.batch(step) for step in range(arguments.steps)], None
        title = f"{arguments.model}, {backend.info.dtype}, {arguments.steps} steps of {len(batches[0])}"
        print_header(title, "Method", "Seconds a step", "Limit", "Against `train`", "Mean loss")
        for name, method in methods.items():
            method(batches[0][:2])
            with matrix_limit() as limit:
                seconds, losses = zip(*(timed(method, batch) for batch in batches), strict=True)
            ours = ours or fmean(seconds)
            cells = fmean(seconds), limit() / len(batches), fmean(losses)
            seconds, least, loss = (f"{cell:.2f}" for cell in cells)
            print_row(name, seconds, least, ratio(cells[0], ours), loss)


if __name__ == "__main__":
    main()
