"""A prefix tree over the rows of a batch. Each node is one token to compute, however many rows pass it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

PAD = -1


@dataclass(frozen=True)
class NewNodes:
    """The nodes that one `extend` added, numbered from `first`, each after its ancestors."""

    first: int
    index: Ints
    """[rows, tokens]: for each symbol, which of the new nodes stands for it."""
    cells: tuple[Ints, Ints]
    """For each new node, the place of one symbol that it stands for."""
    rows: Ints
    positions: Ints

    def __len__(self) -> int:
        return len(self.rows)


class Trie:
    def __init__(self, row_count: int, length: int) -> None:
        self.paths = np.full((row_count, length), PAD)
        self.size = 0
        self._lengths = np.zeros(row_count, dtype=np.int64)

    def extend(self, rows: Ints, symbols: Ints) -> NewNodes:
        """Append `symbols` [rows, tokens], padded on the right. Rows with equal histories share nodes."""
        starts = self._lengths[rows]
        tips = self.paths[rows, np.maximum(starts - 1, 0)]
        histories = np.column_stack([tips, symbols])
        order = np.lexsort(histories.T[::-1])

        # In sorted order, a row shares the most with the row just before it.
        ordered = histories[order]
        is_new = ordered[:, 1:] != PAD
        is_new[1:] &= np.logical_or.accumulate(ordered[1:] != ordered[:-1], axis=1)[:, 1:]
        numbered = np.where(is_new, is_new.cumsum().reshape(is_new.shape) - 1, 0)
        index = np.empty_like(symbols)
        index[order] = np.maximum.accumulate(numbered, axis=0)

        row, column = np.nonzero(symbols != PAD)
        self.paths[rows[row], starts[row] + column] = self.size + index[row, column]
        self._lengths[rows] += (symbols != PAD).sum(axis=1)

        rank, column = np.nonzero(is_new)
        row = order[rank]
        added = NewNodes(self.size, index, (row, column), rows[row], starts[row] + column)
        self.size += len(added)
        return added
