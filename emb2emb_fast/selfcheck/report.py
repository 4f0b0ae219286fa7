"""Checks every kernel afresh, for `emb2emb info --check-gpu`."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from emb2emb_fast.errors import BackendError
from emb2emb_fast.ops import backends, verdicts
from emb2emb_fast.ops.catalogue import GPU_KERNELS
from emb2emb_fast.ops.supervisor import LEAST_GAIN, Verdict


class Finding(NamedTuple):
    operation: str
    kernel: str
    size: int | None  # rows, or a model's parameters; None for a kernel that is off at every size
    kernel_ms: float | None
    pytorch_ms: float | None
    verdict: str  # "on", or why not


def describe_gpu() -> dict[str, str]:
    """The current GPU, all else that its verdicts depend on, and where they are kept."""
    if not torch.cuda.is_available():
        raise BackendError("there is no GPU to check: torch sees none")
    return verdicts.machine(torch.cuda.current_device()) | {"cache": str(verdicts.folder())}


def check_gpu() -> Iterator[Finding]:
    """Each finding as soon as it is made. The new verdicts take the place of the cached ones."""
    index = torch.cuda.current_device()
    for operation, kernels in GPU_KERNELS.items():
        reasons = {kernel: backends.unavailable(kernel, index) for kernel in kernels}
        usable = [kernel for kernel in kernels if reasons[kernel] is None]
        found = verdicts.find(operation, usable, index, again=True) if usable else {}
        for kernel in kernels:
            fault = reasons[kernel] or found[kernel].fault
            if fault is not None:
                yield Finding(operation, kernel, None, None, None, f"off, {fault}")
                continue
            for timing in found[kernel].timings:
                yield Finding(operation, kernel, *timing, _standing(kernel, timing.rows, found))


def _standing(kernel: str, rows: int, found: dict[str, Verdict]) -> str:
    gains = {name: verdict.gains().get(rows, 0.0) for name, verdict in found.items()}
    if gains[kernel] < LEAST_GAIN:
        return "off, no faster than PyTorch"
    fastest = max(gains, key=gains.__getitem__)
    return "on" if fastest == kernel else f"on, where {fastest} cannot serve"
