"""What both searches do for a row: take it in, find its gradients, and write its answer."""

from typing import NamedTuple

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense.goal import SIZE, Goal, scalar
from emb2emb_fast.ops.triton.dense.network import Networks, outputs
from emb2emb_fast.ops.triton.dense.pool import (
    GRADIENT,
    LOWER,
    SIDE,
    SLOTS,
    SOURCE,
    UPPER,
    Pool,
    X,
    Z,
    copy_in,
    copy_out,
    element,
    read,
    tile,
    write,
)
from emb2emb_fast.ops.triton.dense.region import Region
from emb2emb_fast.ops.triton.fgim import residual

_COSINE_EPS = tl.constexpr(1e-8)


class Inputs(NamedTuple):
    """What a launch reads. An absent limit may be any tensor."""

    table: tl.tensor
    parameters: tl.tensor
    z: tl.tensor  # [B, d], as are the next four
    start: tl.tensor
    source: tl.tensor
    lower: tl.tensor
    upper: tl.tensor
    radii: tl.tensor  # [B]
    searchable: tl.tensor  # [B]
    windows: tl.tensor
    style_weight: tl.tensor
    adversarial_weight: tl.tensor
    margin: tl.tensor


class Answers(NamedTuple):
    """On entry, the answer of a row that is not searched."""

    out: tl.tensor
    success: tl.tensor
    steps: tl.tensor
    weight_index: tl.tensor
    confidence: tl.tensor


@triton.jit
def enter(pool: Pool, region: Region, inputs: Inputs, row: tl.tensor, entering: tl.tensor) -> None:
    """All of a row but its x."""
    copy_in(pool, Z, inputs.z, row, entering)
    if inputs.style_weight != 1:
        copy_in(pool, SOURCE, inputs.source, row, entering)
    if region.has_box:
        copy_in(pool, LOWER, inputs.lower, row, entering)
        copy_in(pool, UPPER, inputs.upper, row, entering)


@triton.jit
def keep(
    pool: Pool, answers: Answers, at: tl.tensor, wanted: tl.tensor, met: tl.tensor, steps: tl.tensor, gap: tl.tensor
) -> None:
    copy_out(pool, answers.out, at, wanted)
    tl.store(answers.success + at, met, wanted)
    tl.store(answers.steps + at, steps, wanted)
    tl.store(answers.confidence + at, 1 - gap, wanted)


@triton.jit
def note_size(pool: Pool, goal: Goal, aspect: tl.tensor) -> None:
    """Of the terms behind the score whose gradient has just been found."""
    size = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        size += tl.sum(tl.abs(read(pool, X, chunk) * read(pool, GRADIENT, chunk)), 1)
    tl.store(scalar(pool, goal, aspect, SIZE), size)
    tl.debug_barrier()


@triton.jit
def has_discriminator(networks: Networks) -> tl.tensor:
    return networks.all_steps > networks.classifier_steps


@triton.jit
def doubt(pool: Pool, networks: Networks, inputs: Inputs) -> tl.tensor:
    """The loss's gradient at the discriminator's logit, if there is one."""
    place, _ = outputs(networks, networks.all_steps)
    return inputs.adversarial_weight * residual(tl.load(element(pool, place, 0)), 1.0, 0.0)


@triton.jit
def add_cosine_gradient(pool: Pool, networks: Networks, inputs: Inputs) -> None:
    """SIDE then holds the gradient of every loss beside the classifier's."""
    product = tl.zeros([SLOTS], tl.float32)
    square = tl.zeros([SLOTS], tl.float32)
    source_square = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        x, source = read(pool, X, chunk), read(pool, SOURCE, chunk)
        product += tl.sum(x * source, 1)
        square += tl.sum(x * x, 1)
        source_square += tl.sum(source * source, 1)
    norm = tl.sqrt(square)
    floor = tl.maximum(norm, _COSINE_EPS)
    of_source = (1 - inputs.style_weight) / floor / tl.maximum(tl.sqrt(source_square), _COSINE_EPS)
    of_x = tl.where(norm > 0, of_source * (product / floor) / norm, 0)

    for chunk in range(pool.chunks):
        side = tl.load(tile(pool, pool.chunks * SIDE + chunk), has_discriminator(networks), 0)
        side += of_x[:, None] * read(pool, X, chunk) - of_source[:, None] * read(pool, SOURCE, chunk)
        write(pool, SIDE, chunk, side)
    tl.debug_barrier()
