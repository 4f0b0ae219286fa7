"""Compiles every Triton kernel for sm_80 and sm_90, which needs no GPU, and no interpreter in the process."""

import itertools

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from emb2emb_fast.ops.triton import cosine_loss, fgim, offset_layer

FLOATS = "decay", "tolerance", "margin", "slope"
FIXED = {
    "loss": "fp32",
    "sums": "fp32",
    "upstream": "fp32",
    "target": "fp64",
    "success": "i1",
    "steps": "i64",
    "index": "i64",
}


def build(kernel, dtype, capability, warps=4, **constants):
    def kind(name):
        if name in constants:
            return "constexpr"
        if name.endswith("_ptr") or name.startswith("grad_"):
            return "*" + FIXED.get(name.removesuffix("_ptr"), dtype)
        return "fp32" if name in FLOATS else "i32"

    source = ASTSource(kernel, {name: kind(name) for name in kernel.arg_names}, constexprs=constants)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_warps": warps})
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 99 * 1024
    return compiled.asm["ptx"]


for capability, block, warps in (80, 512, 1), (90, 512, 1), (90, 4096, 8), (90, 1, 1):
    build(fgim.search_kernel, "fp32", capability, warps, BLOCK=block)
for dtype, capability in ("fp32", 90), ("bf16", 90), ("fp16", 80):
    build(cosine_loss.forward_kernel, dtype, capability, BLOCK=512)
    build(cosine_loss.backward_kernel, dtype, capability, BLOCK=512, grad_b=None)
    steps = ("selu", {"other_ptr": None}), ("add", {}), ("slope", {"bias_ptr": None})
    for (then, absent), tile in zip(steps, itertools.cycle(offset_layer._TILES)):
        sizes = dict(zip(("ROWS", "COLUMNS", "DEPTH"), tile, strict=True))
        precision = "tf32x3" if dtype == "fp32" else "tf32"
        assert "mma" in build(
            offset_layer.product_kernel, dtype, capability, THEN=then, PRECISION=precision, **sizes, **absent
        )
