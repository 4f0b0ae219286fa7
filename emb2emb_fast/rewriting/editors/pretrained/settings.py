"""What a folder stores of the pretrained editor."""

from typing import Annotated

from msgspec import Meta

from emb2emb_fast.models.config import Stored
from emb2emb_fast.rewriting.parts import Few, Share, Weight


class PretrainedSettings(Stored, frozen=True):
    forks: Annotated[tuple[Few, ...], Meta(max_length=8)] = (2, 3)  # how many each round of widening follows
    enough_quality: Share = 0.7  # no more is tried for a passage with such a rewrite
    push: Weight = 1.0  # what copying a token costs, in log-probability, if it surely needs an edit
    hold: Weight = 1.5  # what every copy gains at half strength
    protection: Weight = 4.0  # and what that of a protected word does
    likelihood_weight: Weight = 0.4  # in ranking, beside the log of the quality
    idle_share: Share = 0.0  # an edit is idle if it is needed less than this share of the most needed one
    idle_cost: Weight = 0.4  # in ranking, for a rewrite that has such edits; it is also offered without them
