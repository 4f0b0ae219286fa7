"""The one place that chooses a back end."""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import BackendError, InputError

try:
    import emb2emb_fast._C as extension
except ModuleNotFoundError:
    extension = None

_BACKENDS = ("cpu", "cuda", "triton", "reference")
_KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_KERNELS: dict[str, Any] = {kernels.name: kernels for kernels in extension.available()} if extension else {}
_DEFAULT_SET = os.environ.get("EMB2EMB_INSTRUCTION_SET") or next(iter(_KERNELS), "")
_NOT_BUILT = "emb2emb_fast was installed without its C++ kernels, which need a C++20 compiler"
_warned = False


class _Forced(threading.local):
    def __init__(self) -> None:
        self.backend: str | None = None
        self.instruction_set: str | None = None


_forced = _Forced()


def instruction_sets() -> list[str]:
    """The builds of the CPU kernels that this processor can run, best first."""
    return list(_KERNELS)


def kernels() -> Any:
    """The CPU kernels for the instruction set in force."""
    name = _forced.instruction_set or _DEFAULT_SET
    if name not in _KERNELS:
        raise BackendError(f"this machine cannot run the instruction set {name!r}; it has {', '.join(_KERNELS)}")
    return _KERNELS[name]


@contextmanager
def use_backend(name: str, instruction_set: str | None = None) -> Iterator[None]:
    """Force a back end in this thread. An operation that it cannot serve raises `BackendError`."""
    if name not in _BACKENDS:
        raise InputError(f"unknown back end {name!r}; choose from {', '.join(_BACKENDS)}")
    if name in ("cuda", "triton"):
        raise BackendError(f"this release has no {name} kernels; GPU tensors take the reference back end")
    if name == "cpu" and not _KERNELS:
        raise BackendError(_NOT_BUILT)
    before = _forced.backend, _forced.instruction_set
    _forced.backend, _forced.instruction_set = name, instruction_set
    try:
        if name == "cpu":
            kernels()
        yield
    finally:
        _forced.backend, _forced.instruction_set = before


def uses_gpu_kernels(device: torch.device) -> bool:
    return False


def choose(operation: str, tensors: Iterable[Tensor | None], obstacle: str | None = None) -> str:
    """Name the back end for these tensors. `obstacle` is the caller's own reason against the kernels."""
    if _forced.backend == "reference":
        return "reference"
    obstacle = obstacle or _obstacle(tensors)
    if obstacle is None and _KERNELS:
        return "cpu"
    if _forced.backend == "cpu":
        raise BackendError(f"the cpu back end cannot run {operation}: {obstacle}")
    if obstacle is None and not torch.compiler.is_compiling():
        _warn_once()
    return "reference"


def _obstacle(tensors: Iterable[Tensor | None]) -> str | None:
    eager = not torch.compiler.is_compiling()
    if eager and (torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()):
        return "torch.jit and torch.func cannot see inside a kernel"
    for tensor in tensors:
        if tensor is None:
            continue
        if not tensor.is_cpu:
            return f"a tensor is on {tensor.device}"
        if tensor.dtype not in _KERNEL_DTYPES:
            return f"a tensor is {tensor.dtype}"
        if eager and type(tensor) not in (Tensor, nn.Parameter):
            return f"a tensor is a {type(tensor).__name__}"
    return None


def _warn_once() -> None:
    global _warned
    if not _warned:
        _warned = True
        warnings.warn(f"{_NOT_BUILT}; using the slower PyTorch reference", RuntimeWarning, stacklevel=2)
