"""What the self-check has found on this machine, kept in memory and in a cache on disk."""

import ctypes
import hashlib
import json
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import filelock
import torch

from emb2emb_fast.errors import InputError
from emb2emb_fast.ops import supervisor
from emb2emb_fast.ops.supervisor import Verdict
from emb2emb_fast.text.files import atomic_write

# For each range of batch sizes, its largest, and the kernels that are on, the fastest first.
Rankings = tuple[tuple[int, tuple[str, ...]], ...]
ANY_SIZE = sys.maxsize

_PACKAGE = Path(__file__).parent.parent
_CHECKED_FILES = "ops/**/*.py", "selfcheck/*.py", "training/steps.py", "_cuda.*"
_LOCK_SECONDS = 300  # under NCCL's ten minutes, after which a rank that waits would end the job

_log = logging.getLogger("emb2emb_fast")
_checking = threading.Lock()
_known: dict[tuple[str, int], dict[str, Verdict]] = {}


def rankings(operation: str, kernels: tuple[str, ...], index: int) -> Rankings:
    """Checks the kernels if that has not been done, except while a graph is captured."""
    found = _known.get((operation, index), {})
    if not found.keys() >= set(kernels):
        is_capturing = torch.cuda.is_current_stream_capturing()
        found = _read(_path(operation, index)) if is_capturing else find(operation, kernels, index)
    return _rank(tuple((kernel, found[kernel]) for kernel in kernels if kernel in found))


def find(operation: str, kernels: Sequence[str], index: int, again: bool = False) -> dict[str, Verdict]:
    """Each kernel's verdict: the cached one, unless it is to be checked `again`."""
    path = _path(operation, index)
    with _checking:
        known = _known.get((operation, index), {})
        found = _read(path) | known
        if again or not found.keys() >= set(kernels):
            with _locked(path):
                found = _read(path) | known  # another process may have held the lock for the same check
                if unchecked := [kernel for kernel in kernels if again or kernel not in found]:
                    found |= _check(operation, unchecked, index, quietly=again)
                    _write(path, found)
        _known[operation, index] = found
    return found


def folder() -> Path:
    """Where the verdicts are kept."""
    if own := os.environ.get("EMB2EMB_CACHE"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "emb2emb_fast"  # noqa: PTH111


def machine(index: int) -> dict[str, str]:
    """All that a verdict depends on."""
    device = torch.cuda.get_device_properties(index)
    return {
        "gpu": f"{device.name}, sm_{device.major}{device.minor}, {device.multi_processor_count} multiprocessors",
        "driver": _driver(),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "torch": str(torch.__version__),
        "triton": _triton_version(),
        "kernels": _kernel_hash(),
    }


def _check(operation: str, kernels: Sequence[str], index: int, quietly: bool) -> dict[str, Verdict]:
    """Says why the caller is kept waiting, and what is off for a fault."""
    level = logging.DEBUG if quietly else logging.WARNING
    _log.log(level, "emb2emb_fast: checking the kernels of %s on the %s", operation, torch.cuda.get_device_name(index))
    found = supervisor.check(operation, kernels, index)
    for kernel, verdict in found.items():
        if verdict.fault is not None:
            _log.log(level, "emb2emb_fast: the %s kernel of %s is off (%s)", kernel, operation, verdict.fault)
    return found


@lru_cache(maxsize=256)
def _rank(verdicts: tuple[tuple[str, Verdict], ...]) -> Rankings:
    """Each size that was timed stands for those that are nearest to it by ratio."""
    gains = {kernel: verdict.gains() for kernel, verdict in verdicts}
    sizes = sorted({rows for own in gains.values() for rows in own})
    bounds = [*(math.isqrt(small * large) for small, large in pairwise(sizes)), ANY_SIZE]
    ranked = []
    for rows, most_rows in zip(sizes, bounds, strict=False):
        fastest_first = sorted(((own[rows], kernel) for kernel, own in gains.items() if rows in own), reverse=True)
        ranked.append((most_rows, tuple(kernel for gain, kernel in fastest_first if gain >= supervisor.LEAST_GAIN)))
    return tuple(ranked)


def _path(operation: str, index: int) -> Path:
    key = hashlib.sha256(json.dumps(machine(index)).encode()).hexdigest()[:16]
    return folder() / f"gpu-{key}" / f"{operation.replace(' ', '-')}.json"


def _read(path: Path) -> dict[str, Verdict]:
    """A missing or damaged file holds no verdict."""
    try:
        stored = {kernel: Verdict.from_json(fields) for kernel, fields in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
    now = time.time()
    return {kernel: verdict for kernel, verdict in stored.items() if verdict.expires is None or verdict.expires > now}


def _write(path: Path, verdicts: dict[str, Verdict]) -> None:
    with suppress(OSError, InputError), atomic_write(path) as file:  # without a cache, each process checks for itself
        file.write(json.dumps(verdicts).encode())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """One check at a time, so that ranks share its verdict and do not disturb its timings."""
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # an unwritable folder, one without locks, or a timeout
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path.parent / "lock", timeout=_LOCK_SECONDS))
        yield


@cache
def _kernel_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _CHECKED_FILES for path in _PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _triton_version() -> str:
    """From the module, since torch's nightly builds bring it under another package's name."""
    try:
        return str(import_module("triton").__version__)
    except Exception as error:  # absent or broken; the check will say which
        return type(error).__name__


@cache
def _driver() -> str:
    """The kernel module's release on Linux, and elsewhere the version of CUDA that the driver offers."""
    with suppress(OSError):
        return " ".join(Path("/proc/driver/nvidia/version").read_text().partition("\n")[0].split())
    with suppress(OSError):
        version = ctypes.c_int()
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
        return f"CUDA {version.value // 1000}.{version.value % 1000 // 10}"
    return "unknown"
