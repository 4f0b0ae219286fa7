"""Stand-ins for the cosine loss's Triton kernel, and the self-check's process with one of them in its place.

python tests/ops/stand_ins.py NAME INDEX GPU OPERATION KERNEL...
"""

import os
import signal
import sys
import time
from contextlib import contextmanager
from unittest.mock import patch

import torch

_PAUSE = 0.3


def fast(kernel, loss, *others):
    kernel(loss, *others)


def slow(kernel, loss, *others):
    time.sleep(2 * _PAUSE)
    kernel(loss, *others)


def wrong(kernel, loss, *others):
    kernel(loss, *others)
    loss[-1:].add_(0.01)


def crash(kernel, loss, *others):
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(kernel, loss, *others):
    time.sleep(600)


def refuse(kernel, loss, *others):
    raise RuntimeError("CUDA driver version is insufficient for CUDA runtime version")


def run_out_of_memory(kernel, loss, *others):
    raise torch.cuda.OutOfMemoryError("CUDA out of memory")


def skip_a_row(kernel, loss, sums, a, b):
    kernel(loss[1:], sums[1:], a[1:], b[1:])


def overrun(kernel, loss, *others):
    kernel(loss, *others)
    if loss.storage_offset():  # between the guards, where there is room to
        loss.as_strided([len(loss) + 1], [1])[-1:].zero_()


def wait_for_the_host(kernel, loss, *others):
    kernel(loss, *others)
    loss.tolist()


@contextmanager
def in_place(name):
    """Gives a mock that counts the stand-in's calls."""
    from emb2emb_fast.ops.triton import cosine_loss

    kernel, stand_in = cosine_loss.forward, globals()[name]
    with patch.object(cosine_loss, "forward", side_effect=lambda *tensors: stand_in(kernel, *tensors)) as calls:
        yield calls


def _slow_pytorch():
    """Or no interpreted kernel could win."""
    from emb2emb_fast.ops import cosine_loss

    reference = cosine_loss._reference
    cosine_loss._reference = lambda a, b: (time.sleep(_PAUSE), reference(a, b))[1]


if __name__ == "__main__":
    import mock_gpu

    from emb2emb_fast.selfcheck.__main__ import main

    with mock_gpu.plugged_in(), in_place(sys.argv[1]):
        mock_gpu.shrink_self_check()
        if sys.argv[1] == "fast":
            _slow_pytorch()
        main(*sys.argv[2:])
