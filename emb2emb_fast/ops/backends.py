"""The one place that chooses a back end."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from emb2emb_fast.errors import BackendError, InputError
from emb2emb_fast.ops import verdicts
from emb2emb_fast.ops.catalogue import BACKEND_OF, FLOOR, GPU_KERNELS, TAKE_THE_FLOOR_FOR_CUDA
from emb2emb_fast.ops.supervisor import cause

_Result = TypeVar("_Result")

_MISSING = {
    "cpu": "emb2emb_fast was installed without its C++ kernels, which need GCC or Clang with C++20",
    "cuda": "emb2emb_fast was installed without its cuda kernels, which need nvcc 12 or newer on the PATH",
    "triton": "the triton back end needs the 'triton' extra",
}
# Why each module that was built does not load, by back end.
load_failures: dict[str, str] = {}


def _built(backend: str, name: str) -> Any:
    try:
        return import_module(f"emb2emb_fast.{name}")
    except ModuleNotFoundError:
        return None
    except ImportError as error:
        load_failures[backend] = _MISSING[backend] = f"emb2emb_fast cannot load its {backend} kernels: {error}"
        return None


extension, cuda_extension = _built("cpu", "_C"), _built("cuda", "_cuda")

_BACKENDS = ("cpu", "cuda", "triton", "gpu", FLOOR, "reference")
_KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
_KERNELS: dict[str, Any] = {kernels.name: kernels for kernels in extension.available()} if extension else {}
_DEFAULT_SET = os.environ.get("EMB2EMB_INSTRUCTION_SET") or next(iter(_KERNELS), "")
# "1" takes the GPU kernels unchecked, and any other word turns them and their self-check off.
_GPU_SETTING = os.environ.get("EMB2EMB_GPU_KERNELS", "")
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
_warned: set[str] = set()
_failed: set[tuple[str, str]] = set()  # each operation and kernel that has raised in this process


class FallbackWarning(RuntimeWarning):
    """A kernel cannot serve, and slower code takes its place."""


class _Forced(threading.local):
    # torch 2.4's compiler finds only these, and later ones need the instance's own.
    backend: str | None = None
    instruction_set: str | None = None

    def __init__(self) -> None:
        self.backend = self.instruction_set = None


_forced = _Forced()


def installed() -> list[str]:
    return [*_DEVICES, FLOOR, "reference"]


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

    Args:
        name: "cpu", "cuda", "triton" or "reference"; or one of two that never raise. "gpu" lets each operation on a GPU
            take a kernel without the self-check, and "torch" gives each the PyTorch that a GPU runs without kernels.
        instruction_set: For "cpu", one of `instruction_sets()`.

    Example:
        >>> with ef.use_backend("reference"):
        ...     ef.FGIM(torch.nn.Linear(16, 1)).backend_for(torch.randn(4, 16))
        'reference'
    """
    if name not in _BACKENDS:
        raise InputError(f"unknown back end {name!r}; choose from {', '.join(_BACKENDS)}")
    if name in _MISSING and name not in _DEVICES:
        raise BackendError(_MISSING[name])
    with forcing(name, instruction_set):
        if name == "cpu":
            kernels()
        yield


@contextmanager
def forcing(name: str | None, instruction_set: str | None = None) -> Iterator[None]:
    """As `use_backend`, where `name` may also be one kernel of the catalogue."""
    before = _forced.backend, _forced.instruction_set
    _forced.backend, _forced.instruction_set = name, instruction_set
    try:
        yield
    finally:
        _forced.backend, _forced.instruction_set = before


def choose(
    operation: str,
    tensors: Iterable[Tensor | None],
    obstacle: str | None = None,
    gpu: Sequence[str] = (),
    rows: int | None = None,
) -> str:
    """Name the back end for these tensors: "cpu", "reference" or one of `gpu`.

    `obstacle` is the caller's own reason against any kernel. `gpu` lists the GPU kernels that take this case, the
    likeliest to be fastest first, and then the floor if there is one. `rows` is by default the first tensor's.
    """
    forced, present = _forced.backend, [tensor for tensor in tensors if tensor is not None]
    if forced == "reference":
        return forced
    obstacle = obstacle or obstacle_among(present)
    device = present[0].device if present else torch.device("cpu")
    floor = FLOOR if FLOOR in gpu and obstacle is None and device.type in ("cpu", "cuda") else "reference"
    if forced == FLOOR or (forced == "cuda" and operation in TAKE_THE_FLOOR_FOR_CUDA):
        return floor
    if forced is not None and forced != "gpu":
        return _forced_kernel(forced, operation, device, obstacle, gpu)
    if obstacle is None and device.type == "cpu":
        if _KERNELS:
            return "cpu"
        _warn_once(f"{_MISSING['cpu']}; using the slower PyTorch reference")
    if obstacle is not None or device.type != "cuda":
        return "reference"
    if rows is None:
        rows = present[0].shape[0]
    return _best_kernel(operation, gpu, device, rows) or floor


def is_forced() -> bool:
    return _forced.backend is not None


def is_on(operation: str, device: torch.device, size: int = 1) -> bool:
    """For a fast path that is no operation on tensors, such as the graphed training step."""
    if device.type != "cuda" or _forced.backend in ("reference", "cpu", FLOOR):
        return False
    return _best_kernel(operation, GPU_KERNELS[operation], device, size) is not None


def attempt(operation: str, kernel: str, run: Callable[[], _Result], fall_back: Callable[[], _Result]) -> _Result:
    """`run` a GPU kernel. One that cannot be compiled, loaded or launched is off for the rest of the process."""
    is_forced = _forced.backend in (kernel, BACKEND_OF[kernel])
    if is_forced or (operation, kernel) not in _failed:
        try:
            return run()
        except (InputError, torch.cuda.OutOfMemoryError):
            raise
        except Exception as error:
            failure = f"the {kernel} kernel of {operation} failed ({cause(error)})"
            if is_forced:
                raise BackendError(failure) from error
            _failed.add((operation, kernel))
            _warn_once(f"{failure}; slower code takes its place")
    return fall_back()


def unavailable(kernel: str, index: int) -> str | None:
    """Why GPU number `index` cannot run this kind of kernel at all."""
    if torch.version.hip is not None:
        return "the kernels are for NVIDIA GPUs"
    if torch.cuda.get_device_properties(index).major < 8:
        return "the GPU is older than sm_80"
    backend = BACKEND_OF[kernel]
    return None if backend == FLOOR or backend in _DEVICES else _MISSING[backend]


def _forced_kernel(forced: str, operation: str, device: torch.device, obstacle: str | None, gpu: Sequence[str]) -> str:
    backend = BACKEND_OF.get(forced, forced)
    fitting = ["cpu"] if forced == "cpu" else [kernel for kernel in gpu if forced in (kernel, BACKEND_OF[kernel])]
    if obstacle is None and device.type != _DEVICES.get(backend, "cuda"):
        obstacle = f"a tensor is on {device}"
    if obstacle is None and not fitting:
        obstacle = "it has no kernel for this operation, these networks or these sizes"
    if obstacle is None and device.type == "cuda":
        obstacle = _constant(unavailable, fitting[0], device.index)
    if obstacle is not None:
        raise BackendError(f"the {backend} back end cannot run {operation}: {obstacle}")
    return fitting[0]


def _best_kernel(operation: str, offered: Sequence[str], device: torch.device, rows: int) -> str | None:
    is_trusted = _forced.backend is not None or _GPU_SETTING == "1"
    if (_GPU_SETTING and not is_trusted) or operation not in GPU_KERNELS:
        return None
    for most_rows, ranked in _constant(_rankings, operation, tuple(offered), device.index, is_trusted):
        if rows <= most_rows:
            return ranked[0] if ranked else None
    return None


def _rankings(operation: str, offered: tuple[str, ...], index: int, is_trusted: bool) -> verdicts.Rankings:
    if "cuda" in offered and "cuda" in load_failures:
        _warn_once(f"{load_failures['cuda']}; slower code takes their place")
    usable = tuple(
        kernel
        for kernel in offered
        if kernel != FLOOR and (operation, kernel) not in _failed and unavailable(kernel, index) is None
    )
    if is_trusted or not usable:
        return ((verdicts.ANY_SIZE, usable),)
    return verdicts.rankings(operation, usable, index)


def _constant(function: Callable[..., _Result], *arguments: object) -> _Result:
    """torch.compile calls `function` once, and does not look inside."""
    if not torch.compiler.is_compiling():
        return function(*arguments)
    from emb2emb_fast.ops.compiling import constant

    return constant(function, *arguments)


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


def _warn_once(message: str) -> None:
    if not torch.compiler.is_compiling() and message not in _warned:
        _warned.add(message)
        warnings.warn(message, FallbackWarning, stacklevel=3)
