"""A program's own memory, and the queue from which it takes rows.

A pool is a row of tiles [SLOTS, CHUNK]. Numbers past a vector's end are zero, and an idle slot holds anything at all.
Threads pass values to each other through it, so whatever writes there ends with a barrier.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense import plan

SLOTS, CHUNK = tl.constexpr(plan.SLOTS), tl.constexpr(plan.CHUNK)
INFINITY = tl.constexpr(float("inf"))
X, Z, SOURCE, LOWER, UPPER, GRADIENT, SIDE, BASE, NEXT, LAST_STEP, SLAB = map(tl.constexpr, range(len(plan.VECTORS)))


def fields(record: type[plan.Header] | type[plan.Step], names: str) -> list[tl.constexpr]:
    """Where each of these lies in its record of the table."""
    return [tl.constexpr(record._fields.index(name)) for name in names.split()]


_DIM, _CHUNKS, _POOL_CHUNKS = fields(plan.Header, "dim chunks pool_chunks")


class Pool(NamedTuple):
    memory: tl.tensor
    dim: tl.tensor
    chunks: tl.tensor  # of a vector


@triton.jit
def own_pool(pools_ptr: tl.tensor, table_ptr: tl.tensor) -> Pool:
    tiles = tl.program_id(0).to(tl.int64) * tl.load(table_ptr + _POOL_CHUNKS)
    return Pool(pools_ptr + tiles * (SLOTS * CHUNK), tl.load(table_ptr + _DIM), tl.load(table_ptr + _CHUNKS))


@triton.jit
def tile(pool: Pool, place: tl.tensor) -> tl.tensor:
    """[SLOTS, CHUNK] pointers."""
    return pool.memory + place * (SLOTS * CHUNK) + (tl.arange(0, SLOTS)[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :])


@triton.jit
def element(pool: Pool, place: tl.tensor, index: tl.tensor) -> tl.tensor:
    """[SLOTS] pointers, to one number of the value at `place`."""
    chunk = index // CHUNK
    return pool.memory + (place + chunk) * (SLOTS * CHUNK) + (index - chunk * CHUNK) + tl.arange(0, SLOTS) * CHUNK


@triton.jit
def columns(chunk: tl.tensor) -> tl.tensor:
    return tl.arange(0, CHUNK)[None, :] + chunk * CHUNK


@triton.jit
def read(pool: Pool, vector: tl.tensor, chunk: tl.tensor) -> tl.tensor:
    return tl.load(tile(pool, pool.chunks * vector + chunk))


@triton.jit
def write(pool: Pool, vector: tl.tensor, chunk: tl.tensor, values: tl.tensor) -> None:
    tl.store(tile(pool, pool.chunks * vector + chunk), values)


@triton.jit
def copy_in(pool: Pool, vector: tl.tensor, rows_ptr: tl.tensor, row: tl.tensor, wanted: tl.tensor) -> None:
    """From the batch's [B, d] to the slots that are `wanted`."""
    for chunk in range(pool.chunks):
        column = columns(chunk)
        values = tl.load(
            rows_ptr + row.to(tl.int64)[:, None] * pool.dim + column, wanted[:, None] & (column < pool.dim), 0
        )
        tl.store(tile(pool, pool.chunks * vector + chunk), values, wanted[:, None])
    tl.debug_barrier()


@triton.jit
def copy_out(pool: Pool, rows_ptr: tl.tensor, row: tl.tensor, wanted: tl.tensor) -> None:
    """Each wanted slot's x."""
    for chunk in range(pool.chunks):
        column = columns(chunk)
        places = rows_ptr + row.to(tl.int64)[:, None] * pool.dim + column
        tl.store(places, read(pool, X, chunk), wanted[:, None] & (column < pool.dim))
    tl.debug_barrier()


@triton.jit
def dot(pool: Pool, one: tl.tensor, other: tl.tensor) -> tl.tensor:
    total = tl.zeros([SLOTS], tl.float32)
    for chunk in range(pool.chunks):
        total += tl.sum(read(pool, one, chunk) * read(pool, other, chunk), 1)
    tl.debug_barrier()
    return total


@triton.jit
def any_of(mask: tl.tensor) -> tl.tensor:
    return tl.max(mask.to(tl.int32)) > 0


@triton.jit
def take_from_queue(queue_ptr: tl.tensor, idle: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A number for each idle slot, which may lie past the queue's end, and the first number that is left."""
    ones = idle.to(tl.int32)
    wanted = tl.sum(ones)
    first = tl.atomic_add(queue_ptr, wanted, sem="relaxed")
    return first + tl.cumsum(ones, 0) - 1, first + wanted
