"""Which tokens of a row are steered."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

NamedPositions = Literal["last_prompt", "prompt", "response", "thinking", "answer", "all", "after_first"]
IN_THE_REPLY = "response", "thinking", "answer"
WITHOUT_A_PROMPT = "all", "after_first", "response", "answer"
"""These mean something in a text that is scored from its start."""


@dataclass(frozen=True)
class Positions:
    """A named span or token indices. A negative index counts back from the end of the prompt."""

    which: NamedPositions | tuple[int, ...] = "all"

    def mask(self, prompt_length: int, length: int) -> NDArray[np.bool_]:
        """For each of a row's first `length` tokens, whether it is steered.

        Where thinking ends is not known in advance, so decoding narrows `thinking` and `answer` as it goes.
        """
        index = np.arange(length)
        match self.which:
            case "all":
                return index >= 0
            case "after_first":
                return index > 0
            case "prompt":
                return index < prompt_length
            case "last_prompt":
                return np.equal(index, prompt_length - 1)
            case "response" | "thinking" | "answer":
                return index >= prompt_length - 1
            case indices:
                return np.isin(index, [i + prompt_length if i < 0 else i for i in indices])

    def fault(self, prompt_length: int, length: int) -> str | None:
        """Why these positions could leave such a row unsteered, if they could."""
        if isinstance(self.which, str):
            return None
        if not self.which:
            return "no position is listed"
        for index in self.which:
            if not -prompt_length <= index < length:
                return (
                    f"position {index} is out of range: the prompt has {prompt_length} tokens "
                    f"and the model reads at most {length}"
                )
        if min(self.which) >= prompt_length:
            return f"positions {self} all lie past the {prompt_length}-token prompt, so a reply may end first"
        return None

    def __str__(self) -> str:
        return self.which if isinstance(self.which, str) else str(list(self.which))
