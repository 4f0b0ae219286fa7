"""Shows a kernel that leaves some of its output unwritten, or writes beside it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_MARGIN = 1024  # bytes; as a multiple of the allocator's alignment, it changes no kernel's specialisation
_POISON = 0xFF  # NaN in every floating type, and -1 in every signed one
_ALLOCATIONS = torch.ops.aten.empty, torch.ops.aten.new_empty, torch.ops.aten.empty_like


class Guards(TorchDispatchMode):
    """While active, each new uninitialised tensor is filled with NaN and lies between two margins."""

    def __init__(self) -> None:
        super().__init__()
        self._buffers: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket not in _ALLOCATIONS or not result.numel() or not result.is_contiguous():
            return result
        buffer = result.new_full((result.nbytes + 2 * _MARGIN,), _POISON, dtype=torch.uint8)
        self._buffers.append(buffer)
        return buffer[_MARGIN:-_MARGIN].view(result.dtype).view(result.shape)

    def are_intact(self) -> bool:
        margins = (margin for buffer in self._buffers for margin in (buffer[:_MARGIN], buffer[-_MARGIN:]))
        return all((margin == _POISON).all() for margin in margins)
