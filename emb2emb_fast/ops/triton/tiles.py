"""What the tiled kernels share: a product on tensor cores, its tile sizes, and lists of the rows that are left."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from emb2emb_fast.ops import gpu

LIST_BLOCK = 256
_FEW_ROWS = 256  # up to here, small tiles are needed to fill the multiprocessors


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    precision: str

    @classmethod
    def of(cls, x: Tensor) -> "Tile":
        """For products with the rows of `x`. Three TF32 products give float32's accuracy."""
        precision = "tf32" if gpu.allows_tf32(x) or x.dtype != torch.float32 else "tf32x3"
        return cls(16, 64, 32, 4, precision) if len(x) <= _FEW_ROWS else cls(64, 128, 32, 8, precision)

    def grid(self, rows: int, columns: int) -> tuple[int, int]:
        return -(-rows // self.rows), -(-columns // self.columns)

    def options(self) -> dict[str, int | str]:
        """The last arguments of a launch."""
        sizes = {"ROWS": self.rows, "COLUMNS": self.columns, "DEPTH": self.depth}
        return {**sizes, "PRECISION": self.precision, "num_warps": self.warps}


@triton.jit
def add_product(
    total: tl.tensor,  # [ROWS, COLUMNS]
    x_ptrs: tl.tensor,  # [ROWS], the start of each row
    has_row: tl.tensor,
    weight_ptrs: tl.tensor,  # [COLUMNS], the start of each column
    has_column: tl.tensor,
    weight_step: tl.tensor,  # from one number of a column to the next
    depth: tl.tensor,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    for start in range(0, depth, DEPTH):
        k = start + tl.arange(0, DEPTH)
        x = tl.load(x_ptrs[:, None] + k[None, :], has_row[:, None] & (k[None, :] < depth), 0)
        weight = tl.load(weight_ptrs[None, :] + k[:, None] * weight_step, has_column[None, :] & (k[:, None] < depth), 0)
        total = tl.dot(x, weight, total, input_precision=PRECISION)
    return total


@triton.jit
def listed_rows(list_ptr: tl.tensor, count: tl.tensor, ROWS: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """This program's share of a list of `count` rows, and which of its places hold one."""
    place = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    return tl.load(list_ptr + place, place < count, 0).to(tl.int64), place < count


@triton.jit
def append_rows(list_ptr: tl.tensor, count_ptr: tl.tensor, row: tl.tensor, wanted: tl.tensor) -> None:
    """Programs append in any order. No result depends on it, since a row's place in a tile changes no sum."""
    ones = wanted.to(tl.int32)
    first = tl.atomic_add(count_ptr, tl.sum(ones), sem="relaxed")
    tl.store(list_ptr + first + tl.cumsum(ones, 0) - 1, row.to(tl.int32), wanted)


@triton.jit(do_not_specialize=["rows"])
def list_kernel(
    wanted_ptr: tl.tensor, list_ptr: tl.tensor, count_ptr: tl.tensor, rows: tl.tensor, BLOCK: tl.constexpr
) -> None:
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    append_rows(list_ptr, count_ptr, row, tl.load(wanted_ptr + row, row < rows, 0) != 0)


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    """Exact to 2e-7, and ±1 where the exponential overflows."""
    return 2 * tl.sigmoid(2 * x) - 1
