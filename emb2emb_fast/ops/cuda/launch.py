from typing import Any

import torch
from torch import Tensor

from emb2emb_fast.ops import backends

SHARED_FLOATS = 99 * 1024 // 4 - 256  # kMaxSharedBytes in block.cuh, less the kernels' small arrays


def launch(kernel: str, near: Tensor, blocks: int, threads: int, **arguments: Any) -> None:
    """Queue a kernel on the current stream of the device that holds `near`."""
    stream = torch.cuda.current_stream(near.device).cuda_stream if near.is_cuda else 0
    getattr(backends.cuda_extension, kernel)(near.get_device(), stream, blocks, threads, **arguments)
