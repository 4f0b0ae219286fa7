"""A Linear whose weights and inputs are rounded to bytes.

Each output's weights share one step, and so does each block of a row of inputs. The steps are wide enough that a dot
product over half a block fits in 16 bits: by the halves' norms, since |x . w| <= |x| |w|.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

BLOCK, PANEL = 32, 16
OFFSET = 128  # weights are stored unsigned
_LARGEST_BYTE, _WEIGHT_NORM, _INPUT_NORM = 127, 200, 160
_LEAST_PEAK = 1e-30


def _blocks(rows: Tensor) -> Tensor:
    """From [n, depth] to [n, blocks, 4, 8], filled out with zeros."""
    return F.pad(rows, (0, -rows.shape[1] % BLOCK)).unflatten(1, (-1, 4, BLOCK // 4))


def _steps(blocks: Tensor, norm_limit: int, pairs: bool) -> Tensor:
    """The least step of each block, as [n, blocks, 1, 1]. With `pairs`, a sum of two must also fit in a byte."""
    sizes = torch.cat([blocks, blocks[:, :, ::2] + blocks[:, :, 1::2]], 2) if pairs else blocks
    peak = sizes.abs().amax((2, 3), keepdim=True).clamp(min=_LEAST_PEAK)
    norms = (blocks / peak).unflatten(2, (2, 2)).flatten(3).norm(dim=3, keepdim=True)
    return peak * (norms.amax(2, keepdim=True) / norm_limit).clamp(min=1 / _LARGEST_BYTE)


def pack(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Round [columns, depth] to the bytes and steps that csrc/kernels.h describes."""
    blocks = _blocks(torch.cat([weight, weight[-1:].expand(-len(weight) % PANEL, -1)]))
    steps = _steps(blocks, _WEIGHT_NORM, pairs=False).amax(1, keepdim=True)
    rounded = ((blocks / steps).round() + OFFSET).to(torch.uint8)
    return rounded.unflatten(0, (-1, PANEL)).permute(0, 2, 4, 1, 3).contiguous(), steps.flatten()


def unpack(packed: Tensor, steps: Tensor) -> Tensor:
    """The transpose of the rounded weight: [padded depth, padded columns]."""
    numbers = packed.permute(1, 4, 2, 0, 3).to(torch.float32, memory_format=torch.contiguous_format)
    return numbers.view(-1, len(steps)).sub_(OFFSET).mul_(steps)


def int8_linear(x: Tensor, packed: Tensor, steps: Tensor, bias: Tensor | None, columns: int) -> Tensor:
    """From [rows, depth] to [rows, columns]. A row that holds NaN or infinity gives NaN."""
    blocks = _blocks(x)
    input_steps = _steps(blocks, _INPUT_NORM, pairs=True)
    rounded = (blocks / input_steps).round() * input_steps
    with torch.autocast(x.device.type, enabled=False):
        return F.linear(rounded.flatten(1), unpack(packed, steps).T[:columns], bias)
