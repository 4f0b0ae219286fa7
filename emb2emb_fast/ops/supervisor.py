"""Runs the self-check in a process of its own, where a kernel that faults or hangs can harm nothing else.

That process writes READY once it has the GPU, and then one verdict for each kernel in turn.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

import torch

PREFIX = "emb2emb_fast.selfcheck: "  # libraries may write to the same stream
READY = "ready"
LEAST_GAIN = 1.05  # a smaller one may be noise
RETRY_SECONDS = 3600

_COMMAND = [sys.executable, "-m", "emb2emb_fast.selfcheck"]
_START_SECONDS = 120.0
_KERNEL_SECONDS = 180.0  # Triton compiles in this time too


class Timing(NamedTuple):
    rows: int
    kernel_ms: float
    pytorch_ms: float


class Verdict(NamedTuple):
    fault: str | None = None  # why the kernel is off whatever its speed
    timings: tuple[Timing, ...] = ()
    expires: float | None = None  # for a fault that may pass, when to check again

    @classmethod
    def for_now(cls, fault: str, seconds: float = RETRY_SECONDS) -> "Verdict":
        return cls(fault, expires=time.time() + seconds)

    @classmethod
    def from_json(cls, fields: list) -> "Verdict":
        fault, timings, expires = fields
        return cls(
            None if fault is None else str(fault),
            tuple(Timing(int(rows), float(own), float(other)) for rows, own, other in timings),
            None if expires is None else float(expires),
        )

    def gains(self) -> dict[int, float]:
        """PyTorch's time over the kernel's, for each batch size."""
        usable = [timing for timing in self.timings if timing.kernel_ms > 0 and self.fault is None]
        return {timing.rows: timing.pytorch_ms / timing.kernel_ms for timing in usable}


def cause(error: BaseException) -> str:
    """One line. Triton quotes its source first, and says what went wrong in the error that it wraps."""
    while error.__cause__ is not None:
        error = error.__cause__
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__


def check(operation: str, kernels: Sequence[str], index: int) -> dict[str, Verdict]:
    """A verdict for every kernel. After a fault, a new process takes those that are left."""
    if getattr(sys, "frozen", False) or not _COMMAND[0]:  # the executable would start the application again
        return dict.fromkeys(kernels, Verdict.for_now("not checked: this application cannot start Python"))
    found: dict[str, Verdict] = {}
    while left := [kernel for kernel in kernels if kernel not in found]:
        try:
            found |= _run(operation, left, index)
        except OSError as error:
            found |= dict.fromkeys(left, Verdict.for_now(f"not checked: {cause(error)}"))
    return found


def _run(operation: str, kernels: Sequence[str], index: int) -> dict[str, Verdict]:
    """The verdicts up to the first fault."""
    command = [*_COMMAND, str(index), torch.cuda.get_device_name(index), operation, *kernels]
    # It imports what this process would, and starts no check of its own.
    paths = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
    environment = os.environ | {"PYTHONPATH": paths, "EMB2EMB_GPU_KERNELS": "0"}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, Path(folder, "log").open("w+b") as log:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, cwd=folder, env=environment
        )
        messages: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(child.stdout, messages), daemon=True).start()
        try:
            return _follow(child, messages, log, kernels)
        finally:
            child.kill()
            with suppress(subprocess.TimeoutExpired):  # a stuck driver can keep a killed process
                child.wait(10)


def _listen(output: IO[bytes], messages: "queue.SimpleQueue[str | None]") -> None:
    with output:
        for line in output:
            _, found, message = line.decode(errors="replace").partition(PREFIX)
            if found:
                messages.put(message.strip())
    messages.put(None)


def _follow(
    child: subprocess.Popen, messages: "queue.SimpleQueue[str | None]", log: IO[bytes], kernels: Sequence[str]
) -> dict[str, Verdict]:
    try:
        trouble = None if messages.get(timeout=_START_SECONDS) == READY else _ending(child, log)
    except queue.Empty:
        trouble = f"it did not start in {_START_SECONDS:g} s"
    if trouble is not None:  # a GPU that is full or in exclusive mode says nothing of the kernels
        return dict.fromkeys(kernels, Verdict.for_now(f"not checked: {trouble}"))

    found = {}
    for kernel in kernels:
        try:
            message = messages.get(timeout=_KERNEL_SECONDS)
        except queue.Empty:
            found[kernel] = Verdict.for_now(f"hung: no result in {_KERNEL_SECONDS:g} s")
            break
        if message is None:
            found[kernel] = Verdict.for_now(f"crashed: {_ending(child, log)}")
            break
        found[kernel] = Verdict.from_json(json.loads(message))
        if found[kernel].fault is not None:
            break
    return found


def _ending(child: subprocess.Popen, log: IO[bytes]) -> str:
    """How the process ended, with its last words."""
    with suppress(subprocess.TimeoutExpired):
        child.wait(10)
    status = child.returncode
    log.seek(0)
    last_line = log.read().decode(errors="replace").strip().splitlines()[-1:]
    return "; ".join([f"signal {-status}" if status and status < 0 else f"exit status {status}", *last_line])
