"""Where each slot's row may go. ops/reference/fgim_region.py is the definition."""

from typing import NamedTuple

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense import plan
from emb2emb_fast.ops.triton.dense.pool import INFINITY, LOWER, SLOTS, UPPER, Pool, X, Z, fields, read, tile, write

_HAS_BOX, _HAS_RADIUS, _MAX_NORM, _SPHERE = fields(plan.Header, "has_box has_radius max_norm sphere")


class Region(NamedTuple):
    radii: tl.tensor  # [B]
    has_box: tl.tensor
    has_radius: tl.tensor
    max_norm: tl.tensor
    sphere: tl.tensor


@triton.jit
def read_region(table_ptr: tl.tensor, radii_ptr: tl.tensor) -> Region:
    has_box = tl.load(table_ptr + _HAS_BOX) != 0
    has_radius = tl.load(table_ptr + _HAS_RADIUS) != 0
    return Region(
        radii_ptr, has_box, has_radius, tl.load(table_ptr + _MAX_NORM) != 0, tl.load(table_ptr + _SPHERE) != 0
    )


@triton.jit
def limits(pool: Pool, region: Region, chunk: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    lower = tl.load(tile(pool, pool.chunks * LOWER + chunk), region.has_box, -INFINITY)
    return lower, tl.load(tile(pool, pool.chunks * UPPER + chunk), region.has_box, INFINITY)


@triton.jit
def clamp(x: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """NaN stays NaN."""
    return tl.where(x < low, low, tl.where(x > high, high, x))


@triton.jit
def distance(pool: Pool, region: Region, vector: tl.tensor) -> tl.tensor:
    """From z, in the region's norm. It is not finite unless the vector is."""
    square = tl.zeros([SLOTS], tl.float32)
    largest = tl.zeros([SLOTS], tl.float32)
    poison = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        move = read(pool, vector, chunk) - read(pool, Z, chunk)
        square += tl.sum(move * move, 1)
        largest = tl.maximum(largest, tl.max(tl.abs(move), 1))
        poison += tl.sum(move * 0, 1)
    tl.debug_barrier()
    return tl.where(region.max_norm, largest + poison, tl.sqrt(square))


@triton.jit
def restrict(pool: Pool, region: Region, gradient: tl.tensor, into: tl.tensor) -> None:
    """The part of a gradient at x that x can follow."""
    outward = tl.zeros([SLOTS], tl.float32)
    square = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks * region.sphere):
        x = _unfrozen(pool, region, X, chunk)
        outward += tl.sum(read(pool, gradient, chunk) * x, 1)
        square += tl.sum(x * x, 1)
    tl.debug_barrier()
    share = tl.where(square > 0, outward / square, 0)[:, None]
    for chunk in range(pool.chunks):
        write(pool, into, chunk, _unfrozen(pool, region, gradient, chunk) - share * _unfrozen(pool, region, X, chunk))
    tl.debug_barrier()


@triton.jit
def project(pool: Pool, region: Region, row: tl.tensor, vector: tl.tensor) -> None:
    radius = tl.load(region.radii + row, region.has_radius, INFINITY)
    if region.sphere:
        _onto_sphere(pool, region, radius, vector)
    elif region.has_box | region.has_radius:
        _into_box_and_ball(pool, region, radius, vector)
    tl.debug_barrier()


@triton.jit
def _unfrozen(pool: Pool, region: Region, vector: tl.tensor, chunk: tl.tensor) -> tl.tensor:
    lower, upper = limits(pool, region, chunk)
    return tl.where(lower < upper, read(pool, vector, chunk), 0)


@triton.jit
def _into_box_and_ball(pool: Pool, region: Region, radius: tl.tensor, vector: tl.tensor) -> None:
    """Goes back toward the point of the box that is nearest to z, which keeps it in the box."""
    square = tl.zeros([SLOTS], tl.float32)
    cross = tl.zeros([SLOTS], tl.float32)
    room = radius * radius
    for chunk in range(pool.chunks * region.has_radius):
        lower, upper = limits(pool, region, chunk)
        z = read(pool, Z, chunk)
        start = clamp(z, lower, upper)
        way = clamp(read(pool, vector, chunk), lower, upper) - start
        square += tl.sum(way * way, 1)
        cross += tl.sum(way * (start - z), 1)
        room -= tl.sum((start - z) * (start - z), 1)
    tl.debug_barrier()
    is_inside = (square + 2 * cross <= room)[:, None]
    share = tl.div_rn(tl.sqrt_rn(cross * cross + square * room) - cross, square)[:, None]

    for chunk in range(pool.chunks):
        lower, upper = limits(pool, region, chunk)
        start = clamp(read(pool, Z, chunk), lower, upper)
        x = clamp(read(pool, vector, chunk), lower, upper)
        write(pool, vector, chunk, tl.where(is_inside, x, clamp(start + share * (x - start), lower, upper)))


@triton.jit
def _onto_sphere(pool: Pool, region: Region, radius: tl.tensor, vector: tl.tensor) -> None:
    """Keeps the direction from z, and as much of the angle as the radius allows. The box restores what is frozen."""
    square = tl.zeros([SLOTS], tl.float32)
    along = tl.zeros([SLOTS], tl.float32)
    across = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        centre = _unfrozen(pool, region, Z, chunk)
        square += tl.sum(centre * centre, 1)
        along += tl.sum(read(pool, vector, chunk) * centre, 1)
    along = tl.div_rn(along, square)
    for chunk in range(pool.chunks):
        aside = _unfrozen(pool, region, vector, chunk) - along[:, None] * _unfrozen(pool, region, Z, chunk)
        across += tl.sum(aside * aside, 1)
    across = tl.sqrt_rn(tl.div_rn(across, square))
    tl.debug_barrier()

    size = tl.sqrt_rn(along * along + across * across)
    cosine, sine = tl.div_rn(along, size), tl.div_rn(across, size)
    half_sine = tl.minimum(tl.div_rn(radius, 2 * tl.sqrt_rn(square)), 1)  # of the widest angle
    widest_cosine = 1 - 2 * half_sine * half_sine
    widest_sine = 2 * half_sine * tl.sqrt_rn(1 - half_sine * half_sine)
    is_too_wide = sine * widest_cosine > cosine * widest_sine
    of_z = tl.where(is_too_wide, widest_cosine, cosine)[:, None]
    of_aside = tl.div_rn(tl.where(is_too_wide, widest_sine, sine), across)[:, None]
    stays = ((square == 0) | (across == 0))[:, None]

    for chunk in range(pool.chunks):
        lower, upper = limits(pool, region, chunk)
        z = read(pool, Z, chunk)
        moved = of_z * z + of_aside * (read(pool, vector, chunk) - along[:, None] * z)
        write(pool, vector, chunk, tl.where(stays | (lower >= upper), z, moved))
