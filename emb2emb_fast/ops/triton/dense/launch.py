"""Lays a search out for the kernels, and launches one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.layers import Layer
from emb2emb_fast.ops.native import plain
from emb2emb_fast.ops.portable.fgim import ladder_weights, starting_points
from emb2emb_fast.ops.reference.fgim import Found, Problem
from emb2emb_fast.ops.triton.dense import plan
from emb2emb_fast.ops.triton.dense.ladder import ladder_kernel
from emb2emb_fast.ops.triton.dense.nearest import nearest_kernel
from emb2emb_fast.ops.triton.dense.rows import Answers, Inputs

_WARPS = 8  # a program then has most of a multiprocessor's registers, so there is one for each
_INTERPRETED_PROGRAMS = 2
_MOST_ITEMS_A_SLOT = 4  # each has room for an answer of its own
_MOST_POOL_CHUNKS = 1 << 15  # 512 MB; with many aspects, fewer programs run


def search(problem: Problem, margin: float, classifier: Sequence[Layer], discriminator: Sequence[Layer]) -> Found:
    """The answer in float32, less its distance."""
    z, settings, rows = problem.z, problem.settings, len(problem.z)
    inputs, pool_chunks = _inputs(problem, margin, classifier, discriminator)
    most_programs = (
        torch.cuda.get_device_properties(z.device).multi_processor_count if z.is_cuda else _INTERPRETED_PROGRAMS
    )
    most_programs = max(min(most_programs, _MOST_POOL_CHUNKS // pool_chunks), 1)
    lanes = _lanes(rows, len(settings.weights), most_programs * plan.SLOTS)
    items = rows * lanes
    programs = min(-(-items // plan.SLOTS), most_programs)

    pools = inputs.z.new_empty(programs, pool_chunks, plan.SLOTS, plan.CHUNK)
    queue = z.new_zeros(1, dtype=torch.int32)
    answers = Answers(
        out=inputs.start.repeat(lanes, 1),
        success=z.new_zeros(items, dtype=torch.bool),
        steps=z.new_full((items,), settings.max_steps, dtype=torch.int64),
        weight_index=z.new_zeros(items, dtype=torch.int64),
        confidence=inputs.z.new_full((items,), torch.nan),
    )
    if not settings.weights:
        nearest_kernel[(programs,)](inputs, answers, pools, queue, rows, settings.max_steps, num_warps=_WARPS)
        return Found(*answers, answers.confidence)

    gaps = inputs.z.new_full((items,), torch.inf)
    solved = queue.new_full((rows,), len(settings.weights))
    ladder_kernel[(programs,)](
        inputs,
        answers,
        pools,
        queue,
        gaps,
        solved,
        ladder_weights(settings.weights, z),
        rows=rows,
        items=items,
        span=len(settings.weights) // lanes,
        max_steps=settings.max_steps,
        decay=float(settings.decay),
        num_warps=_WARPS,
    )
    if lanes > 1:  # the first weight that succeeded, or else the one that came nearest
        lane = solved.where(solved < lanes, gaps.view(lanes, rows).argmin(0))
        chosen = lane * rows + torch.arange(rows, device=z.device)
        answers = Answers._make(part[chosen] for part in answers)
    return Found(*answers, answers.confidence)


def _lanes(rows: int, weights: int, slots: int) -> int:
    """How many of a row's weights are tried side by side: all, if half the slots would otherwise be idle."""
    is_spread = 2 * rows <= slots and 0 < rows * weights <= _MOST_ITEMS_A_SLOT * slots
    return weights if is_spread else 1


def _inputs(
    problem: Problem, margin: float, classifier: Sequence[Layer], discriminator: Sequence[Layer]
) -> tuple[Inputs, int]:
    """Also the size of a pool."""
    z = plain(problem.z)
    goal = problem.goal
    region = problem.region
    settings = problem.settings
    dim = z.shape[1]
    aspects = goal.target.shape[1]
    outputs = classifier[-1].width
    layout = plan.Plan(dim, slabs=0 if settings.weights else aspects)
    layout.add_network(classifier, "gradient")
    classifier_steps = len(layout.steps)
    layout.add_network(discriminator, "side")
    seeds = layout.room(outputs)
    scalars = layout.room(aspects * plan.ASPECT_SCALARS)
    header = plan.Header(
        dim=dim,
        chunks=plan.chunks(dim),
        pool_chunks=layout.pool_chunks,
        classifier_steps=classifier_steps,
        all_steps=len(layout.steps),
        goal=plan.GOALS.index(goal.kind),
        aspects=aspects,
        seeds=seeds,
        scalars=scalars,
        has_box=region.lower is not None,
        has_radius=region.radius is not None,
        max_norm=region.max_norm,
        sphere=region.sphere,
    )

    def or_z(part: Tensor | None) -> Tensor:
        return z if part is None else plain(part)

    start, searchable = starting_points(problem, outputs)
    inputs = Inputs(
        table=gpu.constant(layout.table(header), torch.int32, z),
        parameters=layout.parameters(z),
        z=z,
        start=plain(start),
        source=z if problem.source is problem.z else plain(problem.source),
        lower=or_z(region.lower),
        upper=or_z(region.upper),
        radii=or_z(region.radius),
        searchable=searchable,
        windows=torch.stack([goal.target, 1 - goal.target, *goal.window()], 2).float(),
        style_weight=float(settings.style_weight),
        adversarial_weight=float(settings.adversarial_weight),
        margin=float(margin),
    )
    return inputs, layout.pool_chunks
