"""Each product with what follows it in one kernel, unless cuBLAS and a separate pass prove faster."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from emb2emb_fast.ops import gpu

_SCALE = tl.constexpr(1.0507009873554805)
_DEPTH = tl.constexpr(1.7580993408473766)  # SELU's scale times its alpha, which it tends to below zero
_TILES = (16, 64, 32), (64, 128, 32)  # rows, columns and depth: for a small batch, and for a large one


@triton.jit
def product_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    other_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    dim: tl.tensor,
    THEN: tl.constexpr,
    PRECISION: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    """Forward, which has a bias, x W^T + bias; backward, x W. THEN is as for `_product`."""
    row = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    column = (tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS))[None, :]
    total = tl.zeros([ROWS, COLUMNS], tl.float32)
    for start in range(0, dim, DEPTH):
        k = start + tl.arange(0, DEPTH)
        x = tl.load(x_ptr + row * dim + k[None, :], (row < rows) & (k[None, :] < dim), 0)
        at = k[:, None] * dim + column if bias_ptr is None else column * dim + k[:, None]
        weight = tl.load(weight_ptr + at, (k[:, None] < dim) & (column < dim), 0)
        total = tl.dot(x, weight, total, input_precision=PRECISION)
    inside = (row < rows) & (column < dim)
    if bias_ptr is not None:
        total += tl.load(bias_ptr + column, column < dim, 0).to(tl.float32)
    if THEN == "selu":
        total = tl.where(total < 0, _DEPTH * (tl.exp(tl.minimum(total, 0.0)) - 1), _SCALE * total)
    else:
        other = tl.load(other_ptr + row * dim + column, inside, 0).to(tl.float32)
        total = total + other if THEN == "add" else total * tl.where(other > 0, _SCALE, other + _DEPTH)
    tl.store(out_ptr + row * dim + column, total, inside)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None, then: str, other: Tensor | None = None) -> Tensor:
    """Then "selu", "add" `other`, or multiply by SELU's "slope" where it gave `other`."""

    def fused(tile: tuple[int, int, int]) -> Tensor:
        out, precision = torch.empty_like(x), "tf32" if gpu.allows_tf32(x) or x.dtype != torch.float32 else "tf32x3"
        grid = triton.cdiv(len(x), tile[0]), triton.cdiv(x.shape[1], tile[1])
        product_kernel[grid](x, weight, bias, other, out, *x.shape, then, precision, *tile)
        return out

    def by_cublas() -> Tensor:
        total = x @ weight if bias is None else torch.addmm(bias, x, weight.t())
        if other is None:
            return torch.selu_(total)
        if then == "add":
            return total.add_(other)
        return torch.ops.aten.elu_backward(total, _DEPTH.value / _SCALE.value, _SCALE.value, 1, True, other)

    return gpu.fastest(x, (then, bias is None), [lambda: fused(_TILES[0]), lambda: fused(_TILES[1]), by_cublas])


def forward(y: Tensor, w_in: Tensor, b_in: Tensor, w_out: Tensor, b_out: Tensor) -> tuple[Tensor, Tensor]:
    with gpu.on_device_of(y):
        hidden = _product(y, w_in, b_in, "selu")
        return _product(hidden, w_out, b_out, "add", y), hidden


def backward(upstream: Tensor, hidden: Tensor, needs: Sequence[bool], *inputs: Tensor) -> list[Tensor]:
    y, w_in, _, w_out, _ = inputs
    with gpu.on_device_of(y):
        inner = _product(upstream, w_out, None, "slope", hidden)
        gradients = (
            lambda: _product(inner, w_in, None, "add", upstream),
            lambda: inner.t() @ y,
            lambda: inner.sum(0),
            lambda: upstream.t() @ hidden,
            lambda: upstream.sum(0),
        )
        return [gradient() for gradient, need in zip(gradients, needs, strict=True) if need]
