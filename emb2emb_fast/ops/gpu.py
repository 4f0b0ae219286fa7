"""What the GPU back ends ask of torch: the device's context, and its settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import torch
from torch import Tensor

HAS_FP32_PRECISION = torch.__version__ >= "2.9"  # which takes the place of allow_tf32, and must not be mixed with it

_held_by_graphs: dict[int, Tensor] = {}


@contextmanager
def on_device_of(tensor: Tensor) -> Iterator[None]:
    """Kernels and cuBLAS then launch on its device, in the dtypes that they are given."""
    with torch.cuda.device(tensor.get_device()), torch.autocast(tensor.device.type, enabled=False):
        yield


def capturing(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def allows_tf32(tensor: Tensor) -> bool:
    """Whether torch's own setting lets cuBLAS round float32 operands."""
    matmul = torch.backends.cuda.matmul
    return tensor.is_cuda and (matmul.fp32_precision == "tf32" if HAS_FP32_PRECISION else matmul.allow_tf32)


def constant(values: tuple[float, ...], dtype: torch.dtype, near: Tensor) -> Tensor:
    """A tensor on the device of `near`, which must not be changed. Only its first use waits for a copy."""
    tensor = _upload(values, dtype, near.device)
    if capturing(near):
        _held_by_graphs[id(tensor)] = tensor
    return tensor


@lru_cache(maxsize=1024)
def _upload(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)
