"""python -m emb2emb_fast.selfcheck INDEX NAME OPERATION KERNEL..."""

import json
import os
import sys
import warnings
from contextlib import suppress

import torch

from emb2emb_fast.ops.backends import FallbackWarning
from emb2emb_fast.ops.supervisor import PREFIX, READY
from emb2emb_fast.selfcheck.cases import CASES
from emb2emb_fast.selfcheck.trial import judge


def main(index: str, name: str, operation: str, *kernels: str) -> None:
    with suppress(ImportError):  # a crash is one of the results, and should leave no core file
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("error", FallbackWarning)  # or PyTorch would pass in a failing kernel's name

    device = torch.device("cuda", int(index))
    if (found := torch.cuda.get_device_name(device)) != name:
        sys.exit(f"GPU {index} is the {found} in a new process; CUDA_VISIBLE_DEVICES may have changed")
    torch.cuda.set_device(device)
    torch.ones(1, device=device).item()

    _say(READY)
    for kernel in kernels:
        verdict = judge(CASES[operation], kernel)
        _say(json.dumps(verdict))
        if verdict.fault is not None:
            os._exit(0)  # the context may be past use, even for cleaning up


def _say(message: str) -> None:
    print(PREFIX + message, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
