"""Sets a reply's first steered states beside those of an unsteered reading of the very same tokens."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from steering_harness.backends.hf.batch import States
from steering_harness.backends.hf.trie import Ints
from steering_harness.engine.requests import Generate, Watch

_SMALLEST_NORM = 1e-8


def replays_of(requests: Sequence[Generate]) -> list[Generate]:
    """The rows that follow watched ones in their batch. They share all blocks up to the steered one."""
    return [Generate(r.prompt, min(r.watch.length, r.max_new_tokens)) for r in requests if r.watch]


class CleanReplay:
    def __init__(self, requests: Sequence[Generate], watch: Watch) -> None:
        self.watch = watch
        self.geometry = np.full((len(requests), *watch.shape), np.nan, dtype=np.float32)
        """NaN for the tokens that come after a reply's end."""
        steerings = [request.intervention for request in requests if request.intervention]
        self._pushes = torch.tensor(np.stack([s.strength * s.vectors[watch.layers[0]] for s in steerings]))

    def record(self, token: int, rows: Ints, states: Mapping[int, States], columns: list[int]) -> None:
        """`states` start with `rows` and end with their replays, and `columns` says where each is read."""
        if token not in self.watch.tokens or not len(rows):
            return
        cells = np.r_[: len(rows), -len(rows) : 0], np.array(columns * 2)
        layers = [states[layer] for layer in self.watch.layers]
        tips = [layer.take(layer.index[cells]).to(layers[0].values.device) for layer in layers]
        edited, clean = torch.stack(tips, dim=1).float().chunk(2)
        # At the steered block, the state is taken before the edit, except for its angle to the push.
        steered = torch.cat([clean[:, :1], edited[:, 1:]], dim=1)
        change, push = steered - clean, self._pushes[rows, None].to(clean)
        measures = change.norm(dim=2), _cosine(steered, clean), _cosine(change, push), _cosine(edited, push)
        self.geometry[rows, :, self.watch.tokens.index(token)] = torch.stack(measures, dim=1).cpu().numpy()


def _cosine(first: Tensor, second: Tensor) -> Tensor:
    lengths = first.norm(dim=2), second.norm(dim=2)
    cosine: Tensor = (first * second).sum(dim=2) / (lengths[0] * lengths[1])
    return cosine.masked_fill(torch.minimum(*lengths) < _SMALLEST_NORM, 0)
