"""The search for the nearest point that meets the goal.

ops/reference/fgim_nearest.py is the definition, and gives the reason for each constant. The vector SLAB + a holds the
gradient of aspect a, and BASE and NEXT hold moves from z until `_solve` has ended.
"""

import triton
import triton.language as tl

from emb2emb_fast.ops.reference import fgim_nearest as reference
from emb2emb_fast.ops.triton.dense.goal import (
    HIGH,
    LOW,
    MULTIPLIER,
    PAD,
    SCORE,
    SIZE,
    Goal,
    judge,
    read_goal,
    scalar,
    shortfall,
    slack,
    window,
)
from emb2emb_fast.ops.triton.dense.network import Networks, backward, forward, read_networks
from emb2emb_fast.ops.triton.dense.pool import (
    BASE,
    GRADIENT,
    INFINITY,
    LAST_STEP,
    NEXT,
    SIDE,
    SLAB,
    SLOTS,
    Pool,
    X,
    Z,
    any_of,
    copy_in,
    dot,
    own_pool,
    read,
    take_from_queue,
    tile,
    write,
)
from emb2emb_fast.ops.triton.dense.region import Region, clamp, distance, limits, project, read_region, restrict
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

_FIRST_OVERSHOOT = tl.constexpr(reference.FIRST_OVERSHOOT)
_MOST_OVERSHOOT = tl.constexpr(reference.MOST_OVERSHOOT)
_OVERSHOOT_GROWTH = tl.constexpr(reference.OVERSHOOT_GROWTH)
_LEAST_GAIN = tl.constexpr(reference.LEAST_GAIN)
_LEAST_PROGRESS = tl.constexpr(reference.LEAST_PROGRESS)
_PATIENCE = tl.constexpr(reference.PATIENCE)
_MOMENTUM = tl.constexpr(reference.MOMENTUM)
_SWEEPS = tl.constexpr(reference.SWEEPS)
_SOLVED = tl.constexpr(reference.SOLVED)


@triton.jit(do_not_specialize=["rows", "max_steps"])
def nearest_kernel(
    inputs: Inputs,
    answers: Answers,
    pools_ptr: tl.tensor,
    queue_ptr: tl.tensor,  # zero on entry
    rows: tl.tensor,
    max_steps: tl.tensor,
) -> None:
    pool = own_pool(pools_ptr, inputs.table)
    networks = read_networks(inputs.table, inputs.parameters)
    goal = read_goal(inputs.table, inputs.windows, inputs.margin)
    region = read_region(inputs.table, inputs.radii)
    has_side_loss = has_discriminator(networks) | (inputs.style_weight != 1)
    row = tl.zeros([SLOTS], tl.int32)
    step = tl.zeros([SLOTS], tl.int32)
    live = tl.zeros([SLOTS], tl.int1)
    overshoot = tl.zeros([SLOTS], tl.float32)
    trust = tl.zeros([SLOTS], tl.float32)
    nearest = tl.zeros([SLOTS], tl.float32)
    least_gap = tl.zeros([SLOTS], tl.float32)
    taken = tl.full([], 0, tl.int32)

    while (taken < rows) | any_of(live):
        if (taken < rows) & any_of(~live):
            offered, taken = take_from_queue(queue_ptr, ~live)
            entering = ~live & (offered < rows)
            entering &= tl.load(inputs.searchable + offered, entering, 0) != 0
            row = tl.where(entering, offered, row)
            step = tl.where(entering, 0, step)
            live = live | entering
            enter(pool, region, inputs, row, entering)
            copy_in(pool, X, inputs.start, row, entering)
            size = tl.sqrt(dot(pool, Z, Z))
            trust = tl.where(entering, tl.where(size > 0, size, INFINITY), trust)
            overshoot = tl.where(entering, _FIRST_OVERSHOOT, overshoot)
            nearest = tl.where(entering, INFINITY, nearest)
            least_gap = tl.where(entering, INFINITY, least_gap)

        forward(pool, networks)
        gap, met, _ = judge(pool, networks, goal, row, step == 0, False)
        away = distance(pool, region, X)
        better = live & (away < INFINITY) & tl.where(met, away < nearest, (nearest == INFINITY) & (gap < least_gap))
        if any_of(better):
            keep(pool, answers, row, better, met, tl.where(met, step, max_steps), gap)
        nearest = tl.where(better & met, away, nearest)
        least_gap = tl.where(better, gap, least_gap)
        overshoot = tl.where(met | (step == 0), overshoot, tl.minimum(_OVERSHOOT_GROWTH * overshoot, _MOST_OVERSHOOT))
        live &= (gap == gap) & ~(met & (step == 0)) & (step < max_steps)

        if any_of(live):
            _linearize(pool, networks, goal, region, inputs, row, away, overshoot)
            kept = tl.maximum(1 - 2 / (step + 1), 0)[:, None]
            for chunk in range(pool.chunks):
                write(pool, BASE, chunk, kept * (read(pool, X, chunk) - read(pool, Z, chunk)))
            tl.debug_barrier()
            for attempt in range(1 + has_side_loss.to(tl.int32)):
                if attempt == 1:
                    _lean(pool, networks, goal, region, inputs, row)
                _solve(pool, goal, region, live)
            for chunk in range(pool.chunks):
                write(pool, NEXT, chunk, read(pool, NEXT, chunk) + read(pool, Z, chunk))
            tl.debug_barrier()
            project(pool, region, row, NEXT)

            live &= ~(met & (distance(pool, region, NEXT) > (1 - _LEAST_GAIN) * nearest))
            if region.has_box | region.has_radius:
                live &= met | _makes_progress(pool, goal, row)
            moves, trust = _advance(pool, region, row, trust, step == 0, (nearest == INFINITY) & (step >= _PATIENCE))
            live, step = live & moves, step + 1


@triton.jit
def _linearize(
    pool: Pool,
    networks: Networks,
    goal: Goal,
    region: Region,
    inputs: Inputs,
    row: tl.tensor,
    away: tl.tensor,
    overshoot: tl.tensor,
) -> None:
    """Each aspect's slab, LOW <= gradient . move <= HIGH, and then the discriminator's gradient."""
    for aspect in range(goal.aspects + has_discriminator(networks).to(tl.int32)):
        of_classifier = aspect < goal.aspects
        only = tl.where(of_classifier, tl.where(goal.is_softmax, -1, aspect), 0)
        backward(
            pool, networks, of_classifier, goal.seeds, only, tl.where(of_classifier, 1, doubt(pool, networks, inputs))
        )
        if of_classifier:
            note_size(pool, goal, aspect)
            restrict(pool, region, GRADIENT, SLAB + aspect)
            gained = tl.zeros([SLOTS], tl.float32)
            rise = tl.zeros([SLOTS], tl.float32)
            for chunk in range(pool.chunks):
                gradient = read(pool, SLAB + aspect, chunk)
                gained += tl.sum(gradient * (read(pool, X, chunk) - read(pool, Z, chunk)), 1)
                rise += tl.sum(gradient * _ascent(region, gradient), 1)

            _, _, low, high = window(goal, row, aspect)
            score = tl.load(scalar(pool, goal, aspect, SCORE))
            size = tl.load(scalar(pool, goal, aspect, SIZE))
            way = tl.where(region.max_norm, rise, tl.sqrt(rise)) * away + shortfall(score, low, high)
            pad = tl.minimum(overshoot * way + 2 * slack(goal, score, size, low, high), (high - low) / 2)
            tl.store(scalar(pool, goal, aspect, LOW), low + pad - (score - gained))
            tl.store(scalar(pool, goal, aspect, HIGH), high - pad - (score - gained))
            tl.store(scalar(pool, goal, aspect, PAD), pad)
            tl.debug_barrier()


@triton.jit
def _ascent(region: Region, gradient: tl.tensor) -> tl.tensor:
    """The direction that raises a score fastest for its size."""
    return tl.where(region.max_norm, (gradient > 0).to(tl.float32) - (gradient < 0).to(tl.float32), gradient)


@triton.jit
def _room(pool: Pool, region: Region, chunk: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    lower, upper = limits(pool, region, chunk)
    z = read(pool, Z, chunk)
    return lower - z, upper - z


@triton.jit
def _solve(pool: Pool, goal: Goal, region: Region, live: tl.tensor) -> None:
    """Sets NEXT to the move nearest BASE that lies in every slab and in the box, by Hildreth's method."""
    for chunk in range(pool.chunks):
        write(pool, NEXT, chunk, read(pool, BASE, chunk))
    tl.debug_barrier()
    sweeps = tl.where((goal.aspects > 1) | region.has_box, _SWEEPS, 1)
    sweep = tl.full([], 0, tl.int32)
    unsolved = live
    while (sweep < sweeps) & any_of(unsolved):
        corrected = tl.zeros([SLOTS], tl.int1)
        for aspect in range(goal.aspects):
            corrected |= _relax(pool, goal, region, aspect, sweep == 0, unsolved)
        sweep, unsolved = sweep + 1, corrected

    for chunk in range(pool.chunks * region.has_box):
        below, above = _room(pool, region, chunk)
        write(pool, NEXT, chunk, clamp(read(pool, NEXT, chunk), below, above))
    tl.debug_barrier()


@triton.jit
def _relax(
    pool: Pool, goal: Goal, region: Region, aspect: tl.tensor, is_first: tl.tensor, unsolved: tl.tensor
) -> tl.tensor:
    """Corrects one slab's multiplier. Returns where the correction was of any size."""
    value = tl.zeros([SLOTS], tl.float32)
    rising = tl.zeros([SLOTS], tl.float32)
    falling = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        below, above = _room(pool, region, chunk)
        gradient = read(pool, SLAB + aspect, chunk)
        move = read(pool, NEXT, chunk)
        value += tl.sum(gradient * clamp(move, below, above), 1)
        rise = gradient * _ascent(region, gradient)  # a coordinate at the wall cannot help
        rising += tl.sum(tl.where(tl.where(gradient > 0, move < above, move > below), rise, 0), 1)
        falling += tl.sum(tl.where(tl.where(gradient > 0, move > below, move < above), rise, 0), 1)

    low = tl.load(scalar(pool, goal, aspect, LOW))
    high = tl.load(scalar(pool, goal, aspect, HIGH))
    multiplier = tl.load(scalar(pool, goal, aspect, MULTIPLIER), ~is_first, 0)
    slope = tl.where((value < low) | ((value <= high) & (multiplier < 0)), rising, falling)
    change = clamp(value - multiplier * slope, low, high) - value
    amount = tl.where(unsolved & (slope > 0), change / slope, 0)
    tl.debug_barrier()
    tl.store(scalar(pool, goal, aspect, MULTIPLIER), multiplier + amount)
    for chunk in range(pool.chunks):
        ascent = _ascent(region, read(pool, SLAB + aspect, chunk))
        write(pool, NEXT, chunk, read(pool, NEXT, chunk) + amount[:, None] * ascent)
    tl.debug_barrier()
    return tl.abs(amount * slope) > _SOLVED * tl.load(scalar(pool, goal, aspect, PAD))


@triton.jit
def _lean(pool: Pool, networks: Networks, goal: Goal, region: Region, inputs: Inputs, row: tl.tensor) -> None:
    """Shifts BASE down the side losses, in the proportion in which the ladder would mix them with the classifier's."""
    if inputs.style_weight != 1:
        add_cosine_gradient(pool, networks, inputs)
    restrict(pool, region, SIDE, SIDE)
    steepest = tl.sqrt(dot(pool, SIDE, SIDE))
    square = tl.zeros([SLOTS], tl.float32)
    for aspect in range(goal.aspects):
        target, _, _, _ = window(goal, row, aspect)
        slope = inputs.style_weight * tl.sqrt(dot(pool, SLAB + aspect, SLAB + aspect))
        steepest = tl.where(target == target, tl.maximum(steepest, slope), steepest)
    for chunk in range(pool.chunks):
        move = read(pool, NEXT, chunk) - read(pool, BASE, chunk)
        square += tl.sum(move * move, 1)
    tl.debug_barrier()
    share = tl.where(steepest > 0, tl.sqrt(square) / steepest, 0)[:, None]
    for chunk in range(pool.chunks):
        write(pool, BASE, chunk, read(pool, BASE, chunk) - share * read(pool, SIDE, chunk))
    tl.debug_barrier()


@triton.jit
def _makes_progress(pool: Pool, goal: Goal, row: tl.tensor) -> tl.tensor:
    """Whether the whole way to NEXT would close a fair share of what is missing."""
    missing = tl.zeros([SLOTS], tl.float32)
    left = tl.zeros([SLOTS], tl.float32)
    for aspect in range(goal.aspects):
        _, _, low, high = window(goal, row, aspect)
        score = tl.load(scalar(pool, goal, aspect, SCORE))
        missing += shortfall(score, low, high)
        for chunk in range(pool.chunks):
            score += tl.sum(read(pool, SLAB + aspect, chunk) * (read(pool, NEXT, chunk) - read(pool, X, chunk)), 1)
        left += shortfall(score, low, high)
    return left <= (1 - _LEAST_PROGRESS) * missing


@triton.jit
def _advance(
    pool: Pool, region: Region, row: tl.tensor, trust: tl.tensor, is_fresh: tl.tensor, is_lost: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Goes toward NEXT, as far as the linear model is trusted. Returns which rows got anywhere, and the new trust."""
    square = tl.zeros([SLOTS], tl.float32)
    last_square = tl.zeros([SLOTS], tl.float32)
    turn = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        way = read(pool, NEXT, chunk) - read(pool, X, chunk)
        last_step = tl.load(tile(pool, pool.chunks * LAST_STEP + chunk), ~is_fresh[:, None], 0)
        square += tl.sum(way * way, 1)
        last_square += tl.sum(last_step * last_step, 1)
        turn += tl.sum(way * last_step, 1)
    tl.debug_barrier()
    size, last_size = tl.sqrt(square), tl.sqrt(last_square)
    trust = tl.where(turn < 0, last_size * tl.where(is_lost, _MOMENTUM, 0.5), tl.maximum(trust, 2 * last_size))
    arrives = (trust >= size)[:, None]
    share = tl.where(arrives, 1, (trust / size)[:, None])

    for chunk in range(pool.chunks):
        x, carries = read(pool, X, chunk), is_lost[:, None] & ~arrives
        last_step = _MOMENTUM * tl.load(tile(pool, pool.chunks * LAST_STEP + chunk), carries, 0)
        last_step += share * (read(pool, NEXT, chunk) - x)
        tl.debug_barrier()  # the two stores may fall to different threads, and each needs both old values
        write(pool, LAST_STEP, chunk, last_step)
        write(pool, X, chunk, x + last_step)
    tl.debug_barrier()
    project(pool, region, row, X)
    for chunk in range(pool.chunks):
        tl.store(tile(pool, pool.chunks * X + chunk), read(pool, NEXT, chunk), arrives)
    tl.debug_barrier()
    return (size > 0) & (size < INFINITY), trust
