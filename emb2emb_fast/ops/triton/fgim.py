"""FGIM on the classifier's loss, for one hidden layer and one aspect. csrc/cpu/fgim_row.h explains the method.

cuBLAS takes the dense products at the start and the end. In between, one program searches each row.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl

from emb2emb_fast.ops.chains import Layer
from emb2emb_fast.ops.native import Arguments
from emb2emb_fast.ops.portable.fgim import ladder_weights

_ROUNDING_SLACK = tl.constexpr(1e-6)
_INFINITY = tl.constexpr(float("inf"))


@triton.jit
def residual(logit: tl.tensor, target: tl.tensor, rest: tl.tensor) -> tl.tensor:
    """sigmoid(logit) - target without cancellation, where `rest` is 1 - target; 0 for a free aspect."""
    small = tl.exp(-tl.abs(logit))
    return tl.where(
        target == target, tl.where(logit > 0, rest - target * small, rest * small - target) / (1 + small), 0.0
    )


@triton.jit(do_not_specialize=["weight_count", "max_steps"])
def search_kernel(
    product_ptr: tl.tensor,
    pull_ptr: tl.tensor,
    gram_ptr: tl.tensor,
    bias_ptr: tl.tensor,
    output_weight_ptr: tl.tensor,
    output_bias_ptr: tl.tensor,
    target_ptr: tl.tensor,
    weights_ptr: tl.tensor,
    p_ptr: tl.tensor,
    success_ptr: tl.tensor,
    steps_ptr: tl.tensor,
    index_ptr: tl.tensor,
    confidence_ptr: tl.tensor,
    units: tl.tensor,
    weight_count: tl.tensor,
    max_steps: tl.tensor,
    decay: tl.tensor,
    tolerance: tl.tensor,
    margin: tl.tensor,
    slope: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, unit = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    real = unit < units
    start = tl.load(product_ptr + row * units + unit, real, 0)
    pull = tl.load(pull_ptr + row * units + unit, real, 0)
    bias = tl.load(bias_ptr + unit, real, 0)
    output_weight = tl.load(output_weight_ptr + unit, real, 0)
    output_bias = tl.load(output_bias_ptr)
    wide = tl.load(target_ptr + row)
    target, rest = wide.to(tl.float32), (1 - wide).to(tl.float32)
    low, high = target - tolerance, target + tolerance
    window = tl.where((low > 0) & (high < 1), tl.log(high * (1 - low) / ((1 - high) * low)), _INFINITY)  # in logits

    product = start
    active = start + bias > 0
    p = tl.zeros([BLOCK], tl.float32)
    best = tl.zeros([BLOCK], tl.float32)
    zero, none = tl.full([], 0, tl.int32), tl.full([], 0, tl.float32)
    k = zero
    step = zero
    best_k = zero
    best_steps = zero + max_steps
    success = zero > 0
    moved = zero > 0
    rate = tl.load(weights_ptr)
    size = none
    best_gap = none + float("nan")
    first_residual = none
    going = ~(tl.abs(wide - 0.5) > 0.5)  # the host cannot wait to check the target
    while going:
        activation = tl.where(product + bias > 0, 1, slope) * (product + bias)
        logit = tl.sum(activation * output_weight) + output_bias
        terms = tl.sum((tl.abs(product) + tl.abs(activation)) * tl.abs(output_weight) + p * 0)
        size, own = tl.maximum(size, terms), residual(logit, target, rest)
        finite = terms < _INFINITY
        gap = tl.abs(own)
        fresh = (k == 0) & (step == 0)
        slack = _ROUNDING_SLACK * size + tl.minimum(margin * (1 + tl.abs(logit)), window / 4)
        widest = tl.maximum(-residual(logit - slack, target, rest), residual(logit + slack, target, rest))
        success, last = finite & (widest < tolerance), step == max_steps
        keep = success | (last & finite & (~moved | (gap < best_gap)))
        best = tl.where(keep, p, best)
        best_k = tl.where(keep, k, best_k)
        best_steps = tl.where(keep, step, best_steps)
        best_gap = tl.where(keep | (fresh & finite), gap, best_gap)
        moved = moved | keep
        first_residual = tl.where(fresh, own, first_residual)

        again = last | ~finite  # with the next weight, from the start
        k += again.to(tl.int32)
        going = ~success & (k < weight_count) & (finite | ~fresh)
        if going:
            product = tl.where(again, start, product)
            p = tl.where(again, 0.0, p)
            step = tl.where(again, 0, step)
            rate = tl.where(again, tl.load(weights_ptr + k), rate)
            size = tl.where(again, 0.0, size)
            change = ((product + bias > 0).to(tl.float32) - active.to(tl.float32)) * (1 - slope) * output_weight
            active = product + bias > 0
            flipped = tl.min(tl.where(change != 0, unit, BLOCK))
            while flipped < BLOCK:
                gram_row = tl.load(gram_ptr + flipped * units + unit, real, 0)
                pull += tl.sum(tl.where(unit == flipped, change, 0.0)) * gram_row
                flipped = tl.min(tl.where((change != 0) & (unit > flipped), unit, BLOCK))
            length = -rate * tl.where(again, first_residual, own)
            product = product + length * pull
            p = p + length * tl.where(active, output_weight, slope * output_weight)
            step, rate = step + 1, rate * decay

    tl.store(p_ptr + row * units + unit, best, real)
    tl.store(success_ptr + row, success)
    tl.store(steps_ptr + row, best_steps)
    tl.store(index_ptr + row, best_k)
    tl.store(confidence_ptr + row, 1 - best_gap)


def search(problem: Arguments, classifier: Sequence[Layer]) -> None:
    """Fill the results in `problem`."""
    (weight, bias, slope), output, z = *classifier, problem["z"]
    product, gram = z @ weight.t(), weight @ weight.t()
    pre = product + bias
    pull = output.weight.where(pre > 0, slope * output.weight if slope else 0.0) @ gram
    p, block = torch.empty_like(pre), triton.next_power_of_2(len(bias))
    weights = ladder_weights(problem["weights"], z)
    search_kernel[(len(z),)](
        *(product, pull, gram, bias, output.weight, output.bias, problem["target"], weights, p),
        *(problem[name] for name in ("success", "steps", "weight_index", "confidence")),
        *(len(bias), len(weights), problem["max_steps"]),
        *(float(number) for number in (problem["decay"], problem["tolerance"], problem["margin"], slope)),
        block,
        num_warps=max(block // 512, 1),
    )
    torch.addmm(z, p, weight, out=problem["out"])
