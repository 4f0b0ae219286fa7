"""A model's styles, grouped into aspects.

A text has one value of each aspect. A model trained on named styles has a single aspect, with no name.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.text.limits import MAX_STYLES
from emb2emb_fast.text.styles import check_style_names


@dataclass(frozen=True)
class Aspect:
    name: str
    values: list[str]
    graded: bool = False  # its two values are then the ends of a scale of numbers

    @property
    def scale(self) -> tuple[float, float]:
        return (float(self.values[0]), float(self.values[1])) if self.graded else (0.0, 1.0)


class Aspects:
    def __init__(self, aspects: Sequence[Aspect]) -> None:
        self.all = list(aspects)
        for aspect in aspects:
            check_style_names(aspect.values)
            if not -math.inf < aspect.scale[0] < aspect.scale[1] < math.inf:
                raise InputError(f"the scale of {aspect.name!r} must rise, got {aspect.values}")
        self.sizes = [len(aspect.values) for aspect in aspects]
        if not 2 <= sum(self.sizes) <= MAX_STYLES:
            raise InputError(f"the aspects must have from 2 to {MAX_STYLES} values in all, got {sum(self.sizes)}")
        self.spans = [slice(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]
        self.styles = [f"{a.name}={value}" if len(aspects) > 1 else value for a in aspects for value in a.values]
        self.aspect_of = [number for number, size in enumerate(self.sizes) for _ in range(size)]
        # The latent classifier has one logit for a pair of values, that of the second, and else one a value.
        self.logit_styles = [s for at in self.spans for s in range(at.start + (at.stop - at.start == 2), at.stop)]

    def classifier_shares(self, logits: Tensor) -> Tensor:
        """Each style's probability [N, S] under the latent classifier's logits."""
        parts = logits.sigmoid().split([1 if size == 2 else size for size in self.sizes], 1)
        return torch.cat([torch.cat([1 - part, part], 1) if part.shape[1] == 1 else part for part in parts], 1)
