"""Runs the GPU kernels on a processor: csrc/cuda in ops/emulator, and Triton's in its interpreter."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import warnings
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import filelock
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

ROOT = Path(__file__).parent.parent
CAN_EMULATE_CUDA = sys.platform == "linux" and bool(shutil.which("g++") and importlib.util.find_spec("pybind11"))

_EMULATOR = ROOT / "tests" / "ops" / "emulator"
_OPTIONS = "-std=c++20 -O1 -shared -fPIC -fvisibility=hidden -fcf-protection=none"
# The sanitizer cannot follow a fiber's stack, so it watches the tensors and shared memory.
_SANITIZING = "-g1 -fsanitize=address,undefined -fno-sanitize-recover=all --param asan-stack=0"


def affordable(backend, rows, interpreted=3):
    """Emulation is slow, and Triton's interpreter very slow. There the dense FGIM takes 32 rows as fast as one."""
    most = {"cuda": 30, "triton": interpreted, "tiles": max(interpreted, 8)}
    return min(rows, most.get(backend, rows)) if os.environ.get("TRITON_INTERPRET") == "1" else rows


@cache
def cuda_kernels():
    """csrc/cuda, compiled for this processor, and with the sanitizers if Python runs under them."""
    import pybind11

    sources = sorted((ROOT / "csrc" / "cuda").glob("*.cu"))
    includes = _EMULATOR, pybind11.get_include(), sysconfig.get_path("include")
    command = ["g++", *_OPTIONS.split(), *(f"-I{path}" for path in includes), "-x", "c++", *map(str, sources)]
    if "libasan" in os.environ.get("LD_PRELOAD", ""):
        command += _SANITIZING.split()
    digest = hashlib.sha256(repr(command).encode())
    for path in sorted([*ROOT.glob("csrc/*.h"), *ROOT.glob("csrc/cuda/*"), *_EMULATOR.glob("*.h")]):
        digest.update(path.read_bytes())

    module = ROOT / "build" / "emulator" / digest.hexdigest()[:16] / "_cuda.so"
    module.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(module.with_name("lock")):
        if not module.exists():
            subprocess.run([*command, "-o", module.with_name("partial")], check=True)
            module.with_name("partial").replace(module)
    spec = importlib.util.spec_from_file_location("_cuda", module)
    spec.loader.exec_module(kernels := importlib.util.module_from_spec(spec))
    return kernels


@contextmanager
def strict_interpreter():
    """Triton's interpreter, where an access outside the launch's tensors raises, and bfloat16 products are right."""
    import triton.language as tl
    from triton.runtime import interpreter

    builder, extents = interpreter.InterpreterBuilder, []
    launch, dot, plain_splat = interpreter.GridExecutor.__call__, builder.create_dot, builder.create_splat

    quick_options = replace(interpreter.interpreter_builder.options, sanitize_overflow=False)
    patch_language, patched = interpreter._patch_lang, set()

    def patch_language_once(function):
        """It is otherwise patched anew for each call of a helper, which takes most of the time."""
        if function.__module__ in patched:
            return None
        patched.add(function.__module__)
        return patch_language(function)

    def launch_within(self, *arguments, **options):
        patched.clear()
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if torch.is_tensor(leaf) and leaf.numel()]
        extents[:] = np.array([_extent(tensor) for tensor in tensors], np.uint64).reshape(-1, 2).T
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN slice")
            return launch(self, *arguments, **options)

    def checked(name, pointer_place, mask_place):
        access = getattr(builder, name)

        def check_first(self, *arguments, **options):
            pointers, mask = np.broadcast_arrays(arguments[pointer_place].data, arguments[mask_place].data)
            used, (starts, stops) = pointers[mask.astype(bool)], extents
            # All of one access must lie in one tensor, so that it cannot stray into a neighbour.
            if used.size and not ((starts <= used.min()) & (used.max() < stops)).any():
                raise IndexError("the kernel reached outside its tensors")
            return access(self, *arguments, **options)

        return patch.object(builder, name, check_first)

    def widened(operand):
        if operand.dtype.scalar != tl.bfloat16:
            return operand
        return interpreter.TensorHandle((operand.data.astype(np.uint32) << 16).view(np.float32), tl.float32)

    def splat(self, block_type, scalar):
        """A comparison's result would otherwise take the type of what was compared."""
        dtype = tl.int1 if scalar.data.dtype == bool else scalar.dtype.scalar
        return plain_splat(self, block_type, interpreter.TensorHandle(scalar.data, dtype))

    with (
        # Its test for integer overflow doubles the time, and asserts nothing outside Triton's debug mode.
        patch.object(interpreter.interpreter_builder, "options", quick_options),
        patch.object(builder, "create_splat", splat),
        patch.object(interpreter.GridExecutor, "__call__", launch_within),
        patch.object(interpreter, "_patch_lang", patch_language_once),
        patch.object(builder, "create_dot", lambda self, a, b, *rest: dot(self, widened(a), widened(b), *rest)),
        checked("create_masked_load", 0, 1),
        checked("create_masked_store", 0, 2),
        checked("create_atomic_rmw", 1, 3),
    ):
        yield


def _extent(tensor):
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()
