"""Which trials a predictor learns from, is chosen on, and is tested on."""

import numpy as np
from pydantic import BaseModel

from steering_harness.base.errors import InputError
from steering_harness.base.hashing import seed_from
from steering_harness.predictor.table import FeatureTable, Mask

_VALIDATION_SHARE, _TEST_SHARE, _UNSEEN_SHARE = 0.14, 0.3, 0.2


class DataSplit(BaseModel):
    """A prompt has one role for all concepts, so no test prompt is trained on under another concept."""

    seen_concepts: list[str]
    training_prompts: list[str]
    validation_prompts: list[str]

    @staticmethod
    def of(table: FeatureTable, seed: int) -> "DataSplit":
        concepts, prompts = (
            sorted(set(names.tolist()), key=lambda name: seed_from(seed, name))
            for names in (table.concept, table.prompt)
        )
        if len(prompts) < 3:
            raise InputError(
                f"training, validation and test need three prompts, and there are {len(prompts)}"
            )
        seen = [concept for concept in concepts if concept not in table.unseen]
        if len(seen) in (0, len(concepts)):
            seen = concepts[max(len(concepts) > 1, round(_UNSEEN_SHARE * len(concepts))) :]
        test, validation = (max(1, round(share * len(prompts))) for share in (_TEST_SHARE, _VALIDATION_SHARE))
        return DataSplit(
            seen_concepts=sorted(seen),
            training_prompts=sorted(prompts[test + validation :]),
            validation_prompts=sorted(prompts[test : test + validation]),
        )

    def training(self, table: FeatureTable) -> Mask:
        return self._is_seen(table) & np.isin(table.prompt, self.training_prompts)

    def validation(self, table: FeatureTable) -> Mask:
        return self._is_seen(table) & np.isin(table.prompt, self.validation_prompts)

    def is_test(self, table: FeatureTable) -> Mask:
        return ~np.isin(table.prompt, [*self.training_prompts, *self.validation_prompts])

    def tests(self, table: FeatureTable) -> dict[str, Mask]:
        """Both are on new prompts."""
        is_test, is_seen = self.is_test(table), self._is_seen(table)
        return {"seen": is_test & is_seen, "unseen": is_test & ~is_seen}

    def _is_seen(self, table: FeatureTable) -> Mask:
        return np.isin(table.concept, self.seen_concepts)
