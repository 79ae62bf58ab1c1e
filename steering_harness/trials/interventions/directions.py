"""Spreads a random arm's directions over the documents, so that many directions cost little."""

import math
from collections import defaultdict
from collections.abc import Sequence

from steering_harness.base.hashing import seed_from
from steering_harness.files.cells import column_keys
from steering_harness.files.documents import Document
from steering_harness.tasks.schema.steering import Control

DirectionAssignments = list[tuple[int, int | None]]
"""For each trial of a condition: the document's place, and its direction if they are spread."""


def assign_directions(
    control: Control, documents: Sequence[Document], set_field: str | None, seed: int
) -> DirectionAssignments:
    """Each set of documents meets every direction, and every document is used equally often."""
    if not control.spread:
        return [(index, None) for index in range(len(documents))]
    sets = defaultdict(list)
    names = column_keys([set_field and document.fields[set_field] for document in documents])
    for index in sorted(range(len(documents)), key=lambda index: seed_from(seed, documents[index].identity)):
        sets[names[index]].append(index)
    count = control.directions
    rounds = min(count, math.ceil(count * control.spread / min(map(len, sets.values()))))
    return sorted(
        # Once both cycles come round together, a shift keeps a document from meeting a direction twice.
        (own[turn % len(own)], (turn + turn // math.lcm(len(own), count)) % count)
        for own in sets.values()
        for turn in range(rounds * len(own))
    )
