"""The one place that chooses a back end."""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import BackendError, InputError


def _built(name: str) -> Any:
    try:
        return import_module(f"emb2emb_fast.{name}")
    except ModuleNotFoundError:
        return None


extension, cuda_extension = _built("_C"), _built("_cuda")

_BACKENDS = ("cpu", "cuda", "triton", "gpu", "reference")
_KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_KERNELS: dict[str, Any] = {kernels.name: kernels for kernels in extension.available()} if extension else {}
_DEFAULT_SET = os.environ.get("EMB2EMB_INSTRUCTION_SET") or next(iter(_KERNELS), "")
# No GPU kernel has run on a GPU yet, so none is used unasked.
_GPU_BY_DEFAULT = os.environ.get("EMB2EMB_GPU_KERNELS") == "1"
# The kind of device whose tensors each installed back end takes.
_DEVICES = {
    name: device
    for name, device, installed in (
        ("cpu", "cpu", _KERNELS),
        ("cuda", "cuda", cuda_extension),
        ("triton", "cpu" if os.environ.get("TRITON_INTERPRET") == "1" else "cuda", find_spec("triton")),
    )
    if installed
}
_MISSING = {
    "cpu": "emb2emb_fast was installed without its C++ kernels, which need a C++20 compiler",
    "cuda": "emb2emb_fast was installed without its cuda kernels, which need nvcc 12 or newer on the PATH",
    "triton": "the triton back end needs the 'triton' extra",
}
_warned = False


class _Forced(threading.local):
    # torch 2.4's compiler finds only these, and later ones need the instance's own.
    backend: str | None = None
    instruction_set: str | None = None

    def __init__(self) -> None:
        self.backend = self.instruction_set = None


_forced = _Forced()


def installed() -> list[str]:
    return [*_DEVICES, "reference"]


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
    """Force a back end in this thread. An operation that it cannot serve raises `BackendError`.

    "gpu" forces nothing: it lets each operation on a GPU take a CUDA or Triton kernel if it has one.
    """
    if name not in _BACKENDS:
        raise InputError(f"unknown back end {name!r}; choose from {', '.join(_BACKENDS)}")
    if name in _MISSING and name not in _DEVICES:
        raise BackendError(_MISSING[name])
    before = _forced.backend, _forced.instruction_set
    _forced.backend, _forced.instruction_set = name, instruction_set
    try:
        if name == "cpu":
            kernels()
        yield
    finally:
        _forced.backend, _forced.instruction_set = before


def uses_gpu_kernels(device: torch.device) -> bool:
    asked = _GPU_BY_DEFAULT if _forced.backend is None else _forced.backend in ("gpu", "cuda", "triton")
    return asked and device.type == "cuda" and torch.cuda.get_device_properties(device).major >= 8


def choose(
    operation: str, tensors: Iterable[Tensor | None], obstacle: str | None = None, gpu: Sequence[str] = ()
) -> str:
    """Name the back end for these tensors.

    `obstacle` is the caller's own reason against any kernel, and `gpu` lists the GPU back ends that have one
    for this case, best first.
    """
    forced, present = _forced.backend, [tensor for tensor in tensors if tensor is not None]
    if forced == "reference":
        return forced
    obstacle = obstacle or obstacle_among(present)
    device = present[0].device if present else torch.device("cpu")
    if forced is not None and forced != "gpu":
        if obstacle is None and device.type != _DEVICES[forced]:
            obstacle = f"a tensor is on {device}"
        if obstacle is None and forced != "cpu" and forced not in gpu:
            obstacle = "it has no kernel for this operation, these networks or these sizes"
        if obstacle is None and device.type == "cuda" and not uses_gpu_kernels(device):
            obstacle = "the GPU is older than sm_80"
        if obstacle is not None:
            raise BackendError(f"the {forced} back end cannot run {operation}: {obstacle}")
        return forced
    if obstacle is None and device.type == "cpu":
        if _KERNELS:
            return "cpu"
        if not torch.compiler.is_compiling():
            _warn_once()
    usable = [name for name in gpu if name in _DEVICES]
    return usable[0] if obstacle is None and usable and uses_gpu_kernels(device) else "reference"


def obstacle_among(tensors: Sequence[Tensor]) -> str | None:
    eager = not torch.compiler.is_compiling()
    if eager and (torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()):
        return "torch.jit and torch.func cannot see inside a kernel"
    device = tensors[0].device
    for tensor in tensors:
        if tensor.device != device:
            return f"tensors are on both {device} and {tensor.device}"
        if tensor.dtype not in _KERNEL_DTYPES:
            return f"a tensor is {tensor.dtype}"
        if eager and type(tensor) not in (Tensor, nn.Parameter):
            return f"a tensor is a {type(tensor).__name__}"
    return None


def _warn_once() -> None:
    global _warned
    if not _warned:
        _warned = True
        warnings.warn(f"{_MISSING['cpu']}; using the slower PyTorch reference", RuntimeWarning, stacklevel=2)
