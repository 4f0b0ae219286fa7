"""What the CUDA and Triton back ends share: the device's context, and choosing between variants by timing them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

_Result = TypeVar("_Result")
_TIMED_CALLS = 3
_winners: dict[Hashable, int] = {}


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
    return tensor.is_cuda and (matmul.fp32_precision == "tf32" if torch.__version__ >= "2.9" else matmul.allow_tf32)


def fastest(rows: Tensor, case: Hashable, variants: Sequence[Callable[[], _Result]]) -> _Result:
    """Run the variant that was fastest for this `case` and about this many `rows`.

    They are timed at first sight, which waits for the device once. Where that cannot be done, the first one runs.
    """
    key = case, rows.device, rows.dtype, len(rows).bit_length(), rows.shape[1:], allows_tf32(rows)
    if key not in _winners:
        if not rows.is_cuda or capturing(rows) or torch.are_deterministic_algorithms_enabled():
            return variants[0]()
        times = [min(_milliseconds(variant) for _ in range(_TIMED_CALLS)) for variant in variants]
        _winners[key] = times.index(min(times))
    return variants[_winners[key]]()


def _milliseconds(function: Callable[[], object]) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    function()
    end.record()
    end.synchronize()
    return start.elapsed_time(end)
