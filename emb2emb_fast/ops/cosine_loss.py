"""1 - cos for each row."""

from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.checks import check_floating
from emb2emb_fast.ops.reference import cosine_loss as reference
from emb2emb_fast.ops.registration import register_differentiable


def _allocate(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return a.new_empty(a.shape[:-1]), a.new_empty(*a.shape[:-1], 3)


def _forward(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if a.shape != b.shape:
        raise InputError(f"a and b must have the same shape, got {list(a.shape)} and {list(b.shape)}")
    loss, sums = _allocate(a, b)
    native.call("cosine_loss", rows=loss.numel(), dim=a.shape[-1], a=a, b=b, sums=sums, loss=loss)
    return loss, sums


def _backward(upstream: Tensor, sums: Tensor, needs: Sequence[bool], a: Tensor, b: Tensor) -> list[Tensor]:
    grads = {name: torch.empty_like(a) for name, need in zip(("grad_a", "grad_b"), needs, strict=True) if need}
    native.call(
        "cosine_loss_backward", rows=upstream.numel(), dim=a.shape[-1], a=a, b=b, sums=sums, upstream=upstream, **grads
    )
    return list(grads.values())


_fused = register_differentiable("cosine_loss", ("a", "b"), reference.cosine_loss, _forward, _backward, _allocate)


def cosine_loss(a: Tensor, b: Tensor, reduction: str = "mean") -> Tensor:
    """1 - cos(a, b) over the last dimension, reduced by "mean", "sum" or "none"."""
    check_floating("a", a)
    check_floating("b", b)
    if a.shape != b.shape or a.dim() == 0:
        raise InputError(f"a and b must have the same shape [..., d], got {list(a.shape)} and {list(b.shape)}")
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    dtype = torch.promote_types(a.dtype, b.dtype)
    if backends.choose("cosine_loss", (a, b)) == "cpu":
        loss = _fused(native.plain(a), native.plain(b))
    else:
        wide = torch.promote_types(dtype, torch.float32)
        loss = reference.cosine_loss(a.to(wide), b.to(wide))
    return (loss if reduction == "none" else loss.mean() if reduction == "mean" else loss.sum()).to(dtype)
