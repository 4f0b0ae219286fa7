"""The papers' methods: move the whole sentence's vector, and decode it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.latent.fgim import FGIM
from emb2emb_fast.rewriting.model import Model

# Mai et al.'s full loss on Yelp.
_FULL_LOSS = {"style_weight": 0.5, "adversarial_weight": 0.008}
# A higher threshold brings in FGIM's larger weights, which overshoot into nonsense.
_THRESHOLD = 0.99


def classifier_targets(styles: Tensor, count: int) -> Tensor:
    """What the latent classifier should say of vectors in `styles`, when there are `count` styles."""
    return styles[:, None].float() if count == 2 else F.one_hot(styles, count).float()


@torch.no_grad()
def direction(model: Model, z: Tensor, method: str, style: int) -> Tensor:
    """The method's step from each z toward `style`, before any multiplier."""
    if method == "mean-offset":
        return model.mean_offsets[style].expand_as(z)
    if method == "offset":
        return model.mappings[style](z) - z
    target = classifier_targets(torch.tensor([style]), len(model.config.styles))
    if method == "fgim":
        # The vector passes the classifier long before its text does, so only the direction is FGIM's.
        return F.normalize(FGIM(model.classifier, _THRESHOLD)(z, target) - z) * model.mean_offsets[style].norm()
    fgim = FGIM(model.classifier, _THRESHOLD, discriminator=model.discriminator, **_FULL_LOSS)  # type: ignore[arg-type]
    return fgim(model.mappings[style](z), target, source=z) - z
