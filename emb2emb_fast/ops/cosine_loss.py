"""1 - cos for each row."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import backends, native
from emb2emb_fast.ops.checks import check_floating
from emb2emb_fast.ops.reference import cosine_loss as reference
from emb2emb_fast.ops.registration import register_differentiable
from emb2emb_fast.ops.triton import register_triton


def _allocate(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if a.shape != b.shape:
        raise InputError(f"a and b must have the same shape, got {list(a.shape)} and {list(b.shape)}")
    return a.new_empty(a.shape[:-1], dtype=torch.float32), a.new_empty(*a.shape[:-1], 3, dtype=torch.float32)


def _forward(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    loss, sums = _allocate(a, b)
    native.call("cosine_loss", rows=loss.numel(), dim=a.shape[-1], a=a, b=b, sums=sums, loss=loss)
    return loss, sums


def _backward(upstream: Tensor, sums: Tensor, needs: Sequence[bool], a: Tensor, b: Tensor) -> list[Tensor]:
    grad_a, grad_b = (torch.empty_like(a) if need else None for need in needs)
    grads = {"grad_a": grad_a, "grad_b": grad_b}
    native.call(
        "cosine_loss_backward", rows=upstream.numel(), dim=a.shape[-1], a=a, b=b, sums=sums, upstream=upstream, **grads
    )
    return [grad for grad in grads.values() if grad is not None]


def _reference(a: Tensor, b: Tensor) -> Tensor:
    wide = torch.promote_types(torch.promote_types(a.dtype, b.dtype), torch.float32)
    return reference.cosine_loss(a.to(wide), b.to(wide))


_on_cpu = register_differentiable("cosine_loss", "ab", _reference, _forward, _backward, _allocate)
_on_gpu = register_triton("cosine_loss", "ab", _reference, _allocate)


def cosine_loss(a: Tensor, b: Tensor, reduction: str = "mean") -> Tensor:
    """1 - cos over the last dimension of `a` and `b` [..., d], with the `reduction` "mean", "sum" or "none".

    Example:
        >>> ef.cosine_loss(torch.eye(2), torch.tensor([[1.0, 0.0], [1.0, 0.0]]), reduction="none")
        tensor([0., 1.])
    """
    check_floating("a", a)
    check_floating("b", b)
    if a.shape != b.shape or a.dim() == 0:
        raise InputError(f"a and b must have the same shape [..., d], got {list(a.shape)} and {list(b.shape)}")
    if reduction not in ("mean", "sum", "none"):
        raise InputError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    dtype = torch.promote_types(a.dtype, b.dtype)
    if (backend := backends.choose("cosine_loss", (a, b), gpu=["triton"], rows=math.prod(a.shape[:-1]))) == "cpu":
        loss = _on_cpu(native.plain(a), native.plain(b))
    else:
        loss = _on_gpu(a.contiguous(), b.contiguous()) if backend == "triton" else _reference(a, b)
    return (loss if reduction == "none" else loss.mean() if reduction == "mean" else loss.sum()).to(dtype)
