"""The papers' methods: moves of a whole sentence's vector toward a style, or toward a pair's target."""

from collections.abc import Sequence
from typing import Literal, get_args

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.errors import InputError
from emb2emb_fast.latent.fgim import FGIM, PAPER_WEIGHTS
from emb2emb_fast.models.base import Model
from emb2emb_fast.models.config import Stored
from emb2emb_fast.models.pairs import Emb2EmbModel, PairModel
from emb2emb_fast.models.styles import StyleModel
from emb2emb_fast.rewriting.parts import Positive
from emb2emb_fast.rewriting.targets import Target

Move = Literal["offset", "mean-offset", "fgim", "offset+fgim"]
MOVES: tuple[Move, ...] = get_args(Move)

# Mai et al.'s full loss on Yelp.
_STYLE_WEIGHT, _ADVERSARIAL_WEIGHT = 0.5, 0.008
# A smaller tolerance brings in FGIM's larger weights, which overshoot into nonsense.
_TOLERANCE = 0.01
_LOOSE_TOLERANCE = 0.05  # for a target inside 0..1, which a step can overshoot
_WANG_WEIGHTS, _WANG_STEPS, _WANG_DECAY, _WANG_TOLERANCE = range(2, 9), 5, 0.9, 0.001


class MoveSettings(Stored, frozen=True):
    move: Move = "offset"
    multiplier: Positive = 1.0  # of the move's own step, at strength 1
    # Mai et al.'s ladder of weights, of which only the direction is taken; or Wang et al.'s few decaying steps.
    fgim_schedule: Literal["direction", "decaying"] = "direction"


def moves_of(model: Model) -> tuple[Move, ...]:
    if isinstance(model, StyleModel):
        return MOVES
    if isinstance(model, PairModel):
        return ("offset", "mean-offset") if isinstance(model, Emb2EmbModel) else ("offset",)
    return ()


def check_move(model: Model, move: Move) -> None:
    if move not in moves_of(model):
        raise InputError(f"this model has no networks for the move {move!r}")


@torch.no_grad()
def move(model: Model, z: Tensor, settings: MoveSettings, targets: Sequence[Target], strength: float = 1.0) -> Tensor:
    """Move each row of z [B, d] toward `targets`."""
    check_move(model, settings.move)
    scale = strength * settings.multiplier
    if isinstance(model, StyleModel):
        return _toward_styles(model, z, settings, targets, scale)
    if isinstance(model, Emb2EmbModel) and settings.move == "mean-offset":
        return z + scale * model.mean_offset
    assert isinstance(model, PairModel)
    return model.move(z, scale)


def _toward_styles(
    model: StyleModel, z: Tensor, settings: MoveSettings, targets: Sequence[Target], scale: float
) -> Tensor:
    shares = model.aspects.classifier_shares(model.classifier(z))
    # A graded target needs only the rest of the way, which may lie backwards.
    amounts = {target: target.level - shares[:, target.style, None] if target.is_graded else 1.0 for target in targets}
    mean_offset = sum(amount * model.mean_offsets[target.style] for target, amount in amounts.items())
    if settings.move == "mean-offset":
        return z + scale * mean_offset

    wanted = _fgim_target(model, shares, targets)
    is_loose = len(model.aspects.all) > len(targets) or any(target.is_graded for target in targets)
    if settings.move == "fgim" and settings.fgim_schedule == "decaying":
        weights = [scale * weight for weight in _WANG_WEIGHTS]
        tolerance = _LOOSE_TOLERANCE if is_loose else _WANG_TOLERANCE
        return FGIM(model.classifier, 0.9, weights, _WANG_STEPS, _WANG_DECAY, tolerance=tolerance)(z, wanted)
    tolerance = _LOOSE_TOLERANCE if is_loose else _TOLERANCE
    if settings.move == "fgim":
        # The vector passes the classifier long before its text does, so only the direction is FGIM's.
        direction = F.normalize(FGIM(model.classifier, weights=PAPER_WEIGHTS, tolerance=tolerance)(z, wanted) - z)
        return z + scale * direction * torch.linalg.norm(mean_offset, dim=-1, keepdim=True)

    moved = z + sum(_offset(model, z, target, amount) for target, amount in amounts.items())
    if settings.move == "offset+fgim":
        fgim = FGIM(
            model.classifier,
            weights=PAPER_WEIGHTS,
            tolerance=tolerance,
            discriminator=model.discriminator,
            style_weight=_STYLE_WEIGHT,
            adversarial_weight=_ADVERSARIAL_WEIGHT,
        )
        moved = fgim(moved, wanted, source=z)
    return z + scale * (moved - z)


def _offset(model: StyleModel, z: Tensor, target: Target, amount: Tensor | float) -> Tensor:
    toward = model.mappings[target.style](z) - z
    if not isinstance(amount, Tensor):
        return toward
    first = model.aspects.spans[target.aspect].start  # a graded aspect has two styles
    other = first + 1 if target.style == first else first
    away = model.mappings[other](z) - z
    return amount.abs() * toward.where(amount > 0, away)


def _fgim_target(model: StyleModel, shares: Tensor, targets: Sequence[Target]) -> Tensor:
    """An aspect with no target is held where the classifier now sees it."""
    wanted = shares.clone()
    for target in targets:
        wanted[:, model.aspects.spans[target.aspect]] = 1 - target.level
        wanted[:, target.style] = target.level
    return wanted[:, model.aspects.logit_styles]
