"""Compiles the Triton kernels as real calls specialise them, and prints what each uses. It needs no GPU.

python tests/ops/compile_triton.py 80 89 90
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from fgim_oracle import network
from triton.backends.compiler import GPUTarget
from triton.runtime import driver, jit

import emb2emb_fast as ef
from emb2emb_fast.ops import backends
from emb2emb_fast.ops.greedy_decode import greedy_decode
from emb2emb_fast.ops.reference.lstm import DecoderState, DecoderWeights, LSTMWeights

CUOBJDUMP = Path(triton.__file__).parent / "backends" / "nvidia" / "bin" / "cuobjdump"


def decode(rows, vocabulary, size, width, is_fed):
    shapes = (4 * width, width), (4 * width, size), (4 * width,), (4 * width,), (vocabulary, size)
    lstm, state = LSTMWeights(*map(torch.empty, shapes)), torch.empty(2, rows, width)
    projection, output = torch.empty(size, width), torch.empty(vocabulary, size if is_fed else width)
    weights = DecoderWeights(lstm, projection if is_fed else None, output, torch.empty(vocabulary))
    terms = (torch.empty(rows, 4 * width), torch.empty(rows, size)) if is_fed else (None, None)
    greedy_decode(weights, DecoderState(*state, *terms), 1, 2, 8)


def train(rows, dtype):
    z = torch.zeros(rows, 512, dtype=dtype, requires_grad=True)
    ef.cosine_loss(ef.OffsetNet(512).to(dtype)(z), z.detach()).backward()


def launch_everything():
    """Each tile, at the bundled model's sizes and at the paper's."""
    for rows in 64, 1000:
        decode(rows, 4000, 128, 256, is_fed=True)
        decode(rows, 30_000, 300, 1024, is_fed=False)
        train(rows, torch.float32)
    train(1000, torch.bfloat16)
    for units in 512, 4096:
        ef.FGIM(network(512, units, 1))(torch.zeros(4, 512))
    for weights in (1, 10), "auto":  # any other network, goal or constraint takes these same two
        ef.FGIM(network(512, 512, 512, 1), weights=weights).search(torch.zeros(4, 512))


def describe(name, capability, compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        usage = subprocess.run([CUOBJDUMP, "-res-usage", file.name], capture_output=True, text=True, check=True).stdout
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return {
        "kernel": name,
        "sm": capability,
        "warps": compiled.metadata.num_warps,
        "registers": registers,
        "stack": stack,
        "shared": compiled.metadata.shared,
        "multiplies": "tt.dot" in compiled.asm["ttir"],
        "tensor_cores": "mma" in compiled.asm["ptx"],
    }


def main(*capabilities):
    run, seen = jit.JITFunction.run, set()

    def compile_only(kernel, *arguments, grid, warmup, **options):
        compiled = run(kernel, *arguments, grid=grid, warmup=True, **options)
        if compiled.hash not in seen:
            seen.add(compiled.hash)
            print(json.dumps(describe(kernel.__name__, driver.active.get_current_device(), compiled)), flush=True)

    jit.JITFunction.run = compile_only
    backends._DEVICES["triton"] = "cpu"
    for capability in map(int, capabilities):
        driver.set_active(
            SimpleNamespace(
                get_current_device=lambda capability=capability: capability,
                get_current_stream=lambda device=None: 0,
                get_current_target=lambda capability=capability: GPUTarget("cuda", capability, 32),
            )
        )
        with ef.use_backend("triton"):
            launch_everything()


if __name__ == "__main__":
    main(*sys.argv[1:])
