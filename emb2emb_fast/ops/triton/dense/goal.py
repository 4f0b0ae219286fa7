"""What each slot's row must reach. ops/reference/fgim_goal.py is the definition."""

from typing import NamedTuple

import triton
import triton.language as tl

from emb2emb_fast.ops.triton.dense import plan
from emb2emb_fast.ops.triton.dense.network import Networks, outputs
from emb2emb_fast.ops.triton.dense.pool import CHUNK, INFINITY, SLOTS, Pool, columns, element, fields, tile
from emb2emb_fast.ops.triton.fgim import residual

SCORE, SIZE, LOW, HIGH, PAD, MULTIPLIER = map(tl.constexpr, range(plan.ASPECT_SCALARS))

_GOAL, _ASPECTS, _SEEDS, _SCALARS = fields(plan.Header, "goal aspects seeds scalars")
_VALUE, _CLASS, _OTHER = (tl.constexpr(plan.GOALS.index(name)) for name in ("value", "class", "other"))
_ASPECT_SCALARS = tl.constexpr(plan.ASPECT_SCALARS)
_ROUNDING = tl.constexpr(2e-6)  # as in csrc/cpu/goal.h


class Goal(NamedTuple):
    windows: tl.tensor  # [B, aspects, 4]: the target, one less the target, and the score's two bounds
    kind: tl.tensor
    is_softmax: tl.tensor
    aspects: tl.tensor
    seeds: tl.tensor
    scalars: tl.tensor
    margin: tl.tensor


@triton.jit
def read_goal(table_ptr: tl.tensor, windows_ptr: tl.tensor, margin: tl.tensor) -> Goal:
    kind = tl.load(table_ptr + _GOAL)
    aspects = tl.load(table_ptr + _ASPECTS)
    seeds = tl.load(table_ptr + _SEEDS)
    scalars = tl.load(table_ptr + _SCALARS)
    return Goal(windows_ptr, kind, kind >= _CLASS, aspects, seeds, scalars, margin)


@triton.jit
def scalar(pool: Pool, goal: Goal, aspect: tl.tensor, name: tl.constexpr) -> tl.tensor:
    """[SLOTS] pointers. SIZE is that of the terms behind the score, to which its rounding error is proportional."""
    return element(pool, goal.scalars, aspect * _ASPECT_SCALARS + name)


@triton.jit
def window(goal: Goal, row: tl.tensor, aspect: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    at = goal.windows + (row.to(tl.int64) * goal.aspects + aspect) * 4
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3)


@triton.jit
def slack(goal: Goal, score: tl.tensor, size: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """How far a score must clear its bound, so that a success also holds under the user's own network."""
    own = tl.abs(score) + (goal.kind != _VALUE).to(tl.float32)
    return _ROUNDING * (own + size) + tl.minimum(goal.margin * own, (high - low) / 4)


@triton.jit
def shortfall(score: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.maximum(tl.maximum(low - score, score - high), 0)


@triton.jit
def judge(
    pool: Pool, networks: Networks, goal: Goal, row: tl.tensor, is_fresh: tl.tensor, SHARED_SIZE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Each slot's gap, whether it meets the goal, and its largest residual, with its sign under a softmax.

    Writes each score, and as the seeds each residual, or the gradient of a softmax's one score.
    """
    place, count = outputs(networks, networks.classifier_steps)
    gap = tl.zeros([SLOTS], tl.float32)
    largest = tl.zeros([SLOTS], tl.float32)
    met = tl.full([SLOTS], 1, tl.int1)
    for aspect in range(goal.aspects):
        target, rest, low, high = window(goal, row, aspect)
        if goal.is_softmax:
            score, log_odds = _read_classes(pool, goal, place, count, target.to(tl.int32), low)
            gap = -residual(log_odds, 1.0, 0.0)
            largest = residual(score, 1.0, 0.0)
        else:
            score = tl.load(element(pool, place, aspect))
            own = tl.where(goal.kind == _VALUE, score - target, residual(score, target, rest))
            own = tl.where(target == target, own, 0)
            tl.store(element(pool, goal.seeds, aspect), own)
            gap = tl.where((own != own) | (tl.abs(own) > gap), tl.abs(own), gap)
            largest = gap
        tl.store(scalar(pool, goal, aspect, SCORE), score)
        size = tl.load(scalar(pool, goal, aspect * (not SHARED_SIZE), SIZE), ~is_fresh, 0)
        room = slack(goal, score, size, low, high)
        met &= (target != target) | ((score - room > low) & (score + room < high))
    tl.debug_barrier()
    return gap, met, largest


@triton.jit
def _leader(pool: Pool, place: tl.tensor, count: tl.tensor, excluded: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """The first of the largest logits but for one class, and its class."""
    best = tl.full([SLOTS], -INFINITY, tl.float32)
    leader = tl.zeros([SLOTS], tl.int32)
    for chunk in range(tl.cdiv(count, CHUNK)):
        column, logits = columns(chunk), tl.load(tile(pool, place + chunk))
        logits = tl.where((column < count) & (column != excluded[:, None]) & (logits == logits), logits, -INFINITY)
        peak = tl.max(logits, 1)
        leader = tl.where(peak > best, tl.min(tl.where(logits == peak[:, None], column, count), 1), leader)
        best = tl.maximum(best, peak)
    return best, leader


@triton.jit
def _read_classes(
    pool: Pool, goal: Goal, place: tl.tensor, count: tl.tensor, aimed: tl.tensor, low: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """The score and the class's log-odds. Under a threshold below one half, the class must also lead its rival."""
    if goal.kind == _OTHER:
        _, aimed = _leader(pool, place, count, aimed)
    rival_logit, rival = _leader(pool, place, count, aimed)
    own = tl.zeros([SLOTS], tl.float32)
    total = tl.zeros([SLOTS], tl.float32)
    for chunk in range(tl.cdiv(count, CHUNK)):
        column, logits = columns(chunk), tl.load(tile(pool, place + chunk))
        is_aimed = column == aimed[:, None]
        own += tl.sum(tl.where(is_aimed, logits, 0), 1)
        total += tl.sum(tl.where((column < count) & ~is_aimed, tl.exp(logits - rival_logit[:, None]), 0), 1)
    lead = own - rival_logit
    log_odds = lead - tl.log(total)
    trails = lead + low < log_odds

    for chunk in range(tl.cdiv(count, CHUNK)):
        column = columns(chunk)
        shares = tl.exp(tl.load(tile(pool, place + chunk)) - rival_logit[:, None]) / total[:, None]
        shares = tl.where(trails[:, None], (column == rival[:, None]).to(tl.float32), shares)
        tl.store(tile(pool, goal.seeds + chunk), tl.where(column == aimed[:, None], 1, -shares))
    return tl.where(trails, lead + low, log_odds), log_odds
