from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from emb2emb_fast.ops import gpu

_MOST_BLOCK = 2048
_EPS = tl.constexpr(1e-8)


@triton.jit
def forward_kernel(
    a_ptr: tl.tensor, b_ptr: tl.tensor, loss_ptr: tl.tensor, sums_ptr: tl.tensor, dim: tl.tensor, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    ab, aa, bb = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    for start in range(0, dim, BLOCK):
        at = start + tl.arange(0, BLOCK)
        a = tl.load(a_ptr + row * dim + at, at < dim, 0).to(tl.float32)
        b = tl.load(b_ptr + row * dim + at, at < dim, 0).to(tl.float32)
        ab, aa, bb = ab + a * b, aa + a * a, bb + b * b
    norm_a, norm_b = tl.sqrt(tl.sum(aa)), tl.sqrt(tl.sum(bb))
    cosine = tl.sum(ab) / tl.maximum(norm_a, _EPS) / tl.maximum(norm_b, _EPS)
    tl.store(loss_ptr + row, 1 - cosine)
    tl.store(sums_ptr + 3 * row, cosine)
    tl.store(sums_ptr + 3 * row + 1, norm_a)
    tl.store(sums_ptr + 3 * row + 2, norm_b)


@triton.jit
def _gradient(own: tl.tensor, other: tl.tensor, cosine: tl.tensor, norm: tl.tensor, other_norm: tl.tensor) -> tl.tensor:
    # As in torch, the clamp does not stop the norm's gradient.
    unit = own / tl.where(norm > 0, norm, 1.0)
    return (cosine * unit - other / tl.maximum(other_norm, _EPS)) / tl.maximum(norm, _EPS)


@triton.jit
def backward_kernel(
    a_ptr: tl.tensor,
    b_ptr: tl.tensor,
    upstream_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    grad_a: tl.tensor,
    grad_b: tl.tensor,
    dim: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, at = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(a_ptr + row * dim + at, at < dim, 0).to(tl.float32)
    b = tl.load(b_ptr + row * dim + at, at < dim, 0).to(tl.float32)
    upstream, cosine = tl.load(upstream_ptr + row), tl.load(sums_ptr + 3 * row)
    norm_a, norm_b = tl.load(sums_ptr + 3 * row + 1), tl.load(sums_ptr + 3 * row + 2)
    if grad_a is not None:
        tl.store(grad_a + row * dim + at, upstream * _gradient(a, b, cosine, norm_a, norm_b), at < dim)
    if grad_b is not None:
        tl.store(grad_b + row * dim + at, upstream * _gradient(b, a, cosine, norm_b, norm_a), at < dim)


def _block(dim: int) -> int:
    return min(triton.next_power_of_2(max(dim, 1)), _MOST_BLOCK)


def forward(loss: Tensor, sums: Tensor, a: Tensor, b: Tensor) -> None:
    with gpu.on_device_of(a):
        forward_kernel[(loss.numel(),)](a, b, loss, sums, a.shape[-1], _block(a.shape[-1]))


def backward(upstream: Tensor, sums: Tensor, needs: Sequence[bool], a: Tensor, b: Tensor) -> list[Tensor]:
    grads, dim = [torch.empty_like(own) if need else None for own, need in zip((a, b), needs, strict=True)], a.shape[-1]
    with gpu.on_device_of(a):
        backward_kernel[(upstream.numel(), triton.cdiv(dim, _block(dim)))](
            a, b, upstream, sums, *grads, dim, _block(dim)
        )
    return [grad for grad in grads if grad is not None]
