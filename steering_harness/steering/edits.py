"""The interventions of a batch, arranged so that one tensor operation steers every row its own way."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from steering_harness.steering.checked_operator import CheckedOperator
from steering_harness.steering.intervention import Intervention
from steering_harness.steering.sites import Spot, spots_of

_Members = dict[int, tuple[Intervention, int]]
"""By their numbers: interventions, and the layer whose vector each one uses."""


class Edits:
    """Numbers a batch's distinct interventions from 1, and applies them by number.

    `numbers[row, position]` is the intervention on that token, or 0 where there is none.
    """

    def __init__(
        self,
        interventions: Sequence[Intervention | None],
        prompt_lengths: Sequence[int],
        length: int,
        block_count: int,
    ) -> None:
        self.numbers = np.zeros((len(interventions), length), dtype=np.int64)
        number_of: dict[str, int] = {}
        members: dict[Spot, dict[str, _Members]] = defaultdict(lambda: defaultdict(dict))
        for row, intervention in enumerate(interventions):
            if intervention is not None:
                if intervention.digest not in number_of:
                    number_of[intervention.digest] = number = len(number_of) + 1
                    for layer, key in intervention.operator_keys.items():
                        for spot in spots_of(intervention.site, layer, block_count):
                            members[spot][key][number] = intervention, layer
                steered = intervention.positions.mask(prompt_lengths[row], length)
                self.numbers[row, steered] = number_of[intervention.digest]
        self.count = len(number_of) + 1
        self.last_untouched_block = min(
            (each.last_untouched_block for each in interventions if each), default=None
        )
        self.layers = {spot.layer for spot in members}
        self.inner_spots = [spot for spot in members if spot.site != "output"]
        self._tables = {
            spot: [_Table(group, self.count) for group in by_operator.values()]
            for spot, by_operator in members.items()
        }

    def apply(self, spot: Spot, states: Tensor, numbers: NDArray[np.int64], achieved: Tensor) -> Tensor:
        """Steer `states` [..., width], whose tokens carry `numbers` [...]. The input is left as it is.

        Each edit adds its concept score, its norm ratio and 1 to its token's row of `achieved` [tokens, 3].
        """
        for table in self._tables.get(spot, ()):
            states = table.apply(states.flatten(end_dim=-2), numbers.ravel(), achieved).reshape(states.shape)
        return states


class _Table:
    """The vectors and strengths of the interventions that use one operator and its tensors at one spot."""

    def __init__(self, members: _Members, count: int) -> None:
        first, layer = next(iter(members.values()))
        self._operator = first.plugin.value if first.plugin.is_shipped else CheckedOperator(first.plugin)
        self._tensors = {name: torch.tensor(each) for name, each in first.tensors.get(layer, {}).items()}
        self._entry_of = np.full(count, -1)
        self._entry_of[list(members)] = np.arange(len(members))
        vectors = np.stack([member.vectors[layer] for member, layer in members.values()])
        self._vectors = torch.tensor(vectors, dtype=torch.float32)
        amounts = [[member.strength, member.norm_scale] for member, _ in members.values()]
        self._amounts = torch.tensor(amounts, dtype=torch.float32)

    def apply(self, states: Tensor, numbers: NDArray[np.int64], achieved: Tensor) -> Tensor:
        entries = self._entry_of[numbers]
        steered = np.flatnonzero(entries >= 0)
        if not len(steered):
            return states
        # In a sharded model, each layer's states are on that layer's device.
        device = states.device
        self._vectors, self._amounts = self._vectors.to(device), self._amounts.to(device)
        self._tensors = {name: each.to(device) for name, each in self._tensors.items()}
        where, entry = torch.tensor(steered, device=device), torch.tensor(entries[steered], device=device)
        before, vectors = states[where].float(), self._vectors[entry]
        strengths, norm_scales = self._amounts[entry].split(1, dim=1)
        after = (norm_scales * self._operator(before, vectors, strengths, **self._tensors)).to(states.dtype)
        effects = _effects(before, after.float(), vectors)
        achieved.index_add_(0, where.to(achieved.device), effects.to(achieved.device))
        return states.index_copy(0, where, after)


@torch.no_grad()
def _effects(before: Tensor, after: Tensor, vectors: Tensor) -> Tensor:
    """A zero state has score 0, and no norm to change."""
    old, new = before.norm(dim=1), after.norm(dim=1)
    scores = (after * vectors).sum(1) / (new * vectors.norm(dim=1)).clamp_min(1e-30)
    return torch.stack([scores, (new / old).where(old != 0, 1), torch.ones_like(old)], dim=1)
