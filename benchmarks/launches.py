"""Runs each GPU kernel on the self-check's problems, for a sanitizer or a profiler to watch.

python benchmarks/launches.py awkward|typical
"""

import sys

import torch

from emb2emb_fast.ops import backends
from emb2emb_fast.ops.catalogue import BACKEND_OF, FLOOR, GPU_KERNELS
from emb2emb_fast.ops.triton import greedy_decode
from emb2emb_fast.selfcheck.cases import CASES

greedy_decode.MOST_GRAPHED_ROWS = 0  # memcheck needs torch's memory cache off, and a capture needs it on

for operation, kernels in GPU_KERNELS.items():
    case = CASES[operation]
    for kernel in (kernel for kernel in kernels if BACKEND_OF[kernel] != FLOOR and "large" not in operation):
        with torch.device("cuda"):
            problems = list(case.awkward(kernel)) if sys.argv[1] == "awkward" else [case.typical(case.sizes[1])]
        for problem in problems:
            with backends.forcing(kernel):
                problem.verify(problem.run())
            print(f"{operation}, {kernel}: {problem.name}")
