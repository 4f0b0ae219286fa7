"""The papers' methods: moves of a whole sentence's vector toward a style."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.latent.fgim import FGIM, PAPER_WEIGHTS
from emb2emb_fast.rewriting.aspects import Aim
from emb2emb_fast.rewriting.style_model import StyleModel

# Mai et al.'s full loss on Yelp.
_STYLE_WEIGHT, _ADVERSARIAL_WEIGHT = 0.5, 0.008
# A smaller tolerance brings in FGIM's larger weights, which overshoot into nonsense.
_TOLERANCE = 0.01
_LOOSE_TOLERANCE = 0.05  # for a target inside 0..1, which a step can overshoot
_WANG_WEIGHTS, _WANG_STEPS, _WANG_DECAY, _WANG_TOLERANCE = range(2, 9), 5, 0.9, 0.001


@torch.no_grad()
def move(model: StyleModel, z: Tensor, method: str, aims: Sequence[Aim], scale: float) -> Tensor:
    """Move each z toward `aims` by `scale` times the method's own step."""
    shares = model.aspects.classifier_shares(model.classifier(z))
    # A graded aim needs only the rest of the way, which may lie backwards.
    amounts = [1.0 if aim.level == 1 else aim.level - shares[:, aim.style, None] for aim in aims]
    mean_offset = sum(amount * model.mean_offsets[aim.style] for aim, amount in zip(aims, amounts, strict=True))
    if method == "mean-offset":
        return z + scale * mean_offset

    target = _fgim_target(model, shares, aims)
    loose = len(model.aspects.all) > len(aims) or any(aim.level < 1 for aim in aims)
    if method == "fgim" and model.config.wang:
        weights, tolerance = [scale * w for w in _WANG_WEIGHTS], _LOOSE_TOLERANCE if loose else _WANG_TOLERANCE
        return FGIM(model.classifier, 0.9, weights, _WANG_STEPS, _WANG_DECAY, tolerance=tolerance)(z, target)
    fgim = FGIM(model.classifier, weights=PAPER_WEIGHTS, tolerance=_LOOSE_TOLERANCE if loose else _TOLERANCE)
    if method == "fgim":
        # The vector passes the classifier long before its text does, so only the direction is FGIM's.
        return z + scale * F.normalize(fgim(z, target) - z) * torch.linalg.norm(mean_offset, dim=-1, keepdim=True)

    moved = z + sum(_offset(model, z, aim, amount) for aim, amount in zip(aims, amounts, strict=True))
    if method == "offset+fgim":
        fgim.discriminator = model.discriminator  # type: ignore[misc]
        fgim.style_weight, fgim.adversarial_weight = _STYLE_WEIGHT, _ADVERSARIAL_WEIGHT
        moved = fgim(moved, target, source=z)
    return z + scale * (moved - z)


def _offset(model: StyleModel, z: Tensor, aim: Aim, amount: Tensor | float) -> Tensor:
    toward = model.mappings[aim.style](z) - z
    if not isinstance(amount, Tensor):
        return toward
    away = model.mappings[_other(model, aim)](z) - z
    return amount.abs() * toward.where(amount > 0, away)


def _other(model: StyleModel, aim: Aim) -> int:
    """The other of an aspect's two styles."""
    return 2 * model.aspects.spans[aim.aspect].start + 1 - aim.style


def _fgim_target(model: StyleModel, shares: Tensor, aims: Sequence[Aim]) -> Tensor:
    """An aspect with no aim is held where the classifier now sees it."""
    wanted = shares.clone()
    for aim in aims:
        wanted[:, model.aspects.spans[aim.aspect]] = 1 - aim.level
        wanted[:, aim.style] = aim.level
    return wanted[:, model.aspects.logit_styles]
