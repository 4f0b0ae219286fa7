"""Each of the layer's products with what follows it, in one kernel."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.triton.tiles import Tile, add_product

_SCALE = tl.constexpr(1.0507009873554805)
_DEPTH = tl.constexpr(1.7580993408473766)  # SELU's scale times its alpha, which it tends to below zero


@triton.jit(do_not_specialize=["rows"])
def product_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    other_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    dim: tl.tensor,
    THEN: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Forward, which has a bias, x W^T + bias; backward, x W. THEN is as for `_product`."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    has_row, has_column = row < rows, column < dim
    total, x = tl.zeros([ROWS, COLUMNS], tl.float32), x_ptr + row * dim
    if bias_ptr is None:
        total = add_product(total, x, has_row, weight_ptr + column, has_column, dim, dim, DEPTH, PRECISION)
    else:
        total = add_product(total, x, has_row, weight_ptr + column * dim, has_column, 1, dim, DEPTH, PRECISION)
        total += tl.load(bias_ptr + column, has_column, 0).to(tl.float32)[None, :]
    at = row[:, None] * dim + column[None, :]
    inside = has_row[:, None] & has_column[None, :]
    if THEN == "selu":
        total = tl.where(total < 0, _DEPTH * (tl.exp(tl.minimum(total, 0.0)) - 1), _SCALE * total)
    else:
        other = tl.load(other_ptr + at, inside, 0).to(tl.float32)
        total = total + other if THEN == "add" else total * tl.where(other > 0, _SCALE, other + _DEPTH)
    tl.store(out_ptr + at, total, inside)


def _product(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, then: str, other: Tensor | None) -> Tensor:
    """Then "selu", "add" `other`, or multiply by SELU's "slope" where it gave `other`."""
    tile = Tile.of(x)
    product_kernel[tile.grid(*x.shape)](x, weight, bias, other, out, *x.shape, then, **tile.options())
    return out


def forward(out: Tensor, hidden: Tensor, y: Tensor, w_in: Tensor, b_in: Tensor, w_out: Tensor, b_out: Tensor) -> None:
    with gpu.on_device_of(y):
        _product(hidden, y, w_in, b_in, "selu", None)
        _product(out, hidden, w_out, b_out, "add", y)


def backward(upstream: Tensor, hidden: Tensor, needs: Sequence[bool], *inputs: Tensor) -> list[Tensor]:
    y, w_in, _, w_out, _ = inputs
    with gpu.on_device_of(y):
        inner = _product(torch.empty_like(y), upstream, w_out, None, "slope", hidden)
        gradients = (
            lambda: _product(torch.empty_like(y), inner, w_in, None, "add", upstream),
            lambda: inner.t() @ y,
            lambda: inner.sum(0),
            lambda: upstream.t() @ hidden,
            lambda: upstream.sum(0),
        )
        return [gradient() for gradient, need in zip(gradients, needs, strict=True) if need]
