"""Labels as each style's probability.

A label is the number of its aspect's value, or lies between two numbers for a graded aspect, or is one of the two
constants here.
"""

import math

from torch import Tensor

from emb2emb_fast.models.aspects import Aspects

UNLABELLED = math.nan
UNSTATED = -1.0  # the text is known to say nothing of the aspect


def label_shares(aspects: Aspects, labels: Tensor) -> Tensor:
    """Each style's probability [N, S] under labels [N, A]; NaN where unlabelled."""
    labels = labels[:, aspects.aspect_of]
    numbers = labels.new_tensor([number for size in aspects.sizes for number in range(size)])
    even = labels.new_tensor([1 / aspects.sizes[aspect] for aspect in aspects.aspect_of])
    return even.where(labels == UNSTATED, (1 - (labels - numbers).abs()).clamp(min=0))


def stated_shares(aspects: Aspects, labels: Tensor) -> Tensor:
    """As `label_shares`, but zero for an aspect that is unlabelled or unstated."""
    return label_shares(aspects, labels).where(labels[:, aspects.aspect_of] >= 0, 0)
