"""A tiny model that replies with a few letters, and judges and tasks that tell its replies apart."""

import string

import numpy as np
import torch
from scripted import WIDTH, chat_task, random_model, saved, write

STEERING = {"vector": "vector.npy", "layer": 1, "strength": [0.3, 1]}
RANDOM = {"name": "random", "like": "random", "directions": 19, "spread": True}


def lettered_model():
    """Its replies follow the prompt and the steering, and are too short to loop."""
    model, tokenizer = random_model()
    is_letter = torch.zeros(len(tokenizer), 1)
    is_letter[tokenizer.encode(string.ascii_lowercase)] = 1
    model.lm_head.weight.data *= is_letter
    np.save("vector.npy", np.random.default_rng(0).standard_normal(WIDTH, dtype=np.float32))
    return saved(model, tokenizer)


def says(**patterns):
    """Write the judge `says`, with a metric for each pattern."""
    metrics = {name: {"patterns": pattern} for name, pattern in patterns.items()}
    return write("says.yaml", {"judge": "says", "type": "pattern", "metrics": metrics})


def lettered_task(name="t", count=20, **keys):
    rows = [{"q": f"{name} {'so ' * (n % 7)}{n}?", "a": "7", "half": n % 2} for n in range(count)]
    usual = {
        "dataset_path": write(f"{name}_rows.json", rows),
        "prompt_format": "plain",
        "generation_kwargs": {"max_gen_toks": 3, "until": []},
        "steering": STEERING,
        "controls": ["clean"],
        "judges": ["says", "length"],
    }
    return chat_task(name, **usual | keys)
