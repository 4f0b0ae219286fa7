"""Gradient descent with ever larger weights. ops/reference/fgim_ladder.py is the definition.

An item of the queue is a row with `span` weights in turn. A batch too small to fill the GPU has an item for each
weight, with an answer of its own, and one gives up once a smaller weight has succeeded on its row.
"""

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense.goal import judge, read_goal
from emb2emb_fast.ops.triton.dense.network import backward, forward, read_networks
from emb2emb_fast.ops.triton.dense.pool import (
    GRADIENT,
    INFINITY,
    SIDE,
    SLOTS,
    Pool,
    X,
    any_of,
    copy_in,
    own_pool,
    read,
    take_from_queue,
    tile,
    write,
)
from emb2emb_fast.ops.triton.dense.region import project, read_region
from emb2emb_fast.ops.triton.dense.rows import (
    Answers,
    Inputs,
    add_cosine_gradient,
    doubt,
    enter,
    has_discriminator,
    keep,
    note_size,
)

_LEAST_RESIDUAL = tl.constexpr(1e-36)  # the reciprocal of a smaller one could overflow


@triton.jit(do_not_specialize=["rows", "items", "span", "max_steps"])
def ladder_kernel(
    inputs: Inputs,
    answers: Answers,  # for each item
    pools_ptr: tl.tensor,
    queue_ptr: tl.tensor,  # zero on entry
    gaps_ptr: tl.tensor,  # [items], of each answer that has moved; infinite on entry
    solved_ptr: tl.tensor,  # [B], the least weight that has succeeded; past all of them on entry
    weights_ptr: tl.tensor,
    rows: tl.tensor,
    items: tl.tensor,
    span: tl.tensor,
    max_steps: tl.tensor,
    decay: tl.tensor,
) -> None:
    pool = own_pool(pools_ptr, inputs.table)
    networks = read_networks(inputs.table, inputs.parameters)
    goal = read_goal(inputs.table, inputs.windows, inputs.margin)
    region = read_region(inputs.table, inputs.radii)
    has_side_loss = has_discriminator(networks) | (inputs.style_weight != 1)
    item = tl.zeros([SLOTS], tl.int32)
    index = tl.zeros([SLOTS], tl.int32)
    step = tl.zeros([SLOTS], tl.int32)
    live = tl.zeros([SLOTS], tl.int1)
    rate = tl.zeros([SLOTS], tl.float32)
    least_gap = tl.zeros([SLOTS], tl.float32)
    taken = tl.full([], 0, tl.int32)

    while (taken < items) | any_of(live):
        if (taken < items) & any_of(~live):
            offered, taken = take_from_queue(queue_ptr, ~live)
            entering = ~live & (offered < items)
            entering &= tl.load(inputs.searchable + offered % rows, entering, 0) != 0
            item = tl.where(entering, offered, item)
            index = tl.where(entering, offered // rows * span, index)
            live, step = live | entering, tl.where(entering, 0, step)
            least_gap = tl.where(entering, INFINITY, least_gap)
            enter(pool, region, inputs, item % rows, entering)
        row, is_fresh = item % rows, step == 0
        if any_of(live & is_fresh):
            copy_in(pool, X, inputs.start, row, live & is_fresh)

        forward(pool, networks)
        gap, met, largest = judge(pool, networks, goal, row, is_fresh, True)
        tl.store(answers.confidence + item, 1 - gap, live & is_fresh & ~met & (index == 0))
        ends = live & (met | (~is_fresh & ((gap != gap) | (step == max_steps))))
        wanted = ends & (met | (gap < least_gap))
        if any_of(wanted):
            wanted &= _is_finite(pool)
            keep(pool, answers, item, wanted, met, step, gap)
            tl.store(answers.weight_index + item, index, wanted)
            tl.store(gaps_ptr + item, gap, wanted)
            tl.atomic_min(solved_ptr + row, index, wanted & met, sem="relaxed")
            least_gap = tl.where(wanted, gap, least_gap)
        rate = tl.where(is_fresh, tl.load(weights_ptr + index, live, 0), rate * decay)
        index, step = index + ends.to(tl.int32), tl.where(ends, 0, step + 1)
        live &= ~(wanted & met) & ~(ends & (index % span == 0))
        # An atomic gives every thread the same value, which a load of what another program writes would not.
        if items > rows:
            live &= tl.atomic_min(solved_ptr + row, items, live, sem="relaxed") >= index

        if any_of(live & ~ends):
            # The residuals go down at a largest size of one, so that the gradient tells the size of a score's terms.
            factor = tl.where(goal.is_softmax, 1, tl.where(largest > _LEAST_RESIDUAL, 1 / largest, 0))
            for network in range(1 + has_discriminator(networks).to(tl.int32)):
                own_factor = tl.where(network == 0, factor, doubt(pool, networks, inputs))
                backward(pool, networks, network == 0, goal.seeds, network - 1, own_factor)
            note_size(pool, goal, 0)
            if inputs.style_weight != 1:
                add_cosine_gradient(pool, networks, inputs)
            _descend(pool, rate, inputs.style_weight * largest, has_side_loss)
            project(pool, region, row, X)


@triton.jit
def _is_finite(pool: Pool) -> tl.tensor:
    poison = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        poison += tl.sum(read(pool, X, chunk) * 0, 1)
    return poison == 0


@triton.jit
def _descend(pool: Pool, rate: tl.tensor, scale: tl.tensor, has_side_loss: tl.tensor) -> None:
    for chunk in range(pool.chunks):
        direction = scale[:, None] * read(pool, GRADIENT, chunk)
        direction += tl.load(tile(pool, pool.chunks * SIDE + chunk), has_side_loss, 0)
        write(pool, X, chunk, read(pool, X, chunk) - rate[:, None] * direction)
    tl.debug_barrier()
