"""FGIM as defined in docs/fgim.md, through autograd, for any networks on any device."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops.checks import check_shape
from emb2emb_fast.ops.reference.cosine_loss import cosine_loss

Network = Callable[[Tensor], Tensor]


class Settings(NamedTuple):
    weights: tuple[float, ...]
    max_steps: int
    decay: float
    tolerance: float
    style_weight: float
    adversarial_weight: float


class FGIMResult(NamedTuple):
    """For each row: where it ended, whether that meets the target, the steps and weight it took, and 1 - gap."""

    z: Tensor
    success: Tensor
    steps: Tensor
    weight_index: Tensor
    confidence: Tensor


def residuals(logits: Tensor, target: Tensor) -> Tensor:
    """sigmoid(logits) - target without cancellation, in the target's dtype; 0 for a free aspect."""
    logits = logits.detach().to(target.dtype)
    return ((1 - target) * logits.sigmoid() - target * (-logits).sigmoid()).masked_fill(target.isnan(), 0)


def gaps(logits: Tensor, target: Tensor) -> Tensor:
    return residuals(logits, target).abs().amax(1)


def fgim(
    z: Tensor,
    target: Tensor,
    source: Tensor,
    settings: Settings,
    classifier: Network,
    discriminator: Network | None = None,
    extra_loss: Callable[[Tensor, Tensor], Tensor] | None = None,
) -> FGIMResult:
    """`classifier` gives logits [B, A] to match `target`, and `discriminator` gives logits [B]."""
    wide = torch.promote_types(z.dtype, torch.float32)

    def look(x: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The gap and the loss's gradient at `x`, rounded as the caller would receive it."""
        x = x.to(z.dtype).to(wide).detach().requires_grad_()
        logits = classifier(x)
        residual = residuals(logits, target[rows])
        # The BCE's gradient at the logits is the residual.
        loss = settings.style_weight * (logits * residual.to(logits.dtype)).sum(1)
        if settings.style_weight != 1:
            loss = loss + (1 - settings.style_weight) * cosine_loss(x, source[rows].to(wide))
        if discriminator is not None:
            loss = loss + settings.adversarial_weight * F.softplus(-discriminator(x))
        if extra_loss is not None:
            extra = extra_loss(x, source[rows].to(wide))
            check_shape("extra_loss's result, one value a row,", extra, len(x))
            loss = loss + extra
        gap = residual.abs().amax(1).masked_fill(~x.isfinite().all(1), torch.nan)
        return gap, torch.autograd.grad(loss.sum(), x)[0]

    out, least = z.clone(), target.new_full((len(z),), torch.nan)
    success, moved = torch.zeros(2, len(z), dtype=torch.bool, device=z.device).unbind()
    steps = torch.full((len(z),), settings.max_steps, device=z.device)
    weight_index = torch.zeros_like(steps)
    finite = z.isfinite().all(1).nonzero()[:, 0]
    if len(finite):
        least[finite], first_gradient = look(z[finite], finite)
        success = least < settings.tolerance
        steps[success] = 0

    for k, weight in enumerate(settings.weights):
        left = ~success[finite]
        if not left.any():
            break
        rows, x, gradient = finite[left], z[finite[left]].to(wide), first_gradient[left]
        for step in range(1, settings.max_steps + 1):
            x = x - weight * settings.decay ** (step - 1) * gradient
            gap, gradient = look(x, rows)
            keep = done = gap < settings.tolerance
            if step == settings.max_steps:
                keep = done | (~gap.isnan() & (~moved[rows] | (gap < least[rows])))
            kept = rows[keep]
            out[kept], least[kept], success[kept] = x[keep].to(z.dtype), gap[keep], done[keep]
            steps[kept], weight_index[kept], moved[kept] = step, k, True
            rows, x, gradient = rows[~done], x[~done], gradient[~done]
            if not len(rows):
                break
    return FGIMResult(out, success, steps, weight_index, (1 - least).to(wide))
