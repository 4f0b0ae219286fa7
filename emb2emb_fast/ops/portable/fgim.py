"""FGIM's ladder in steps of one shape. Each row is at a weight and a step of its own."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from emb2emb_fast.ops import gpu
from emb2emb_fast.ops.layers import Layer, evaluate
from emb2emb_fast.ops.portable.blocks import run_blocks
from emb2emb_fast.ops.reference.fgim import Found, Networks, Problem, Settings, side_loss
from emb2emb_fast.ops.reference.fgim_goal import Goal
from emb2emb_fast.ops.reference.fgim_region import Region

STEPS = 4  # many searches need no more
_MOST_GRAPHED_NUMBERS = 1 << 21  # in z; a graph keeps a dozen times their memory
_FEW_ROWS = 256  # fewer rows would take as long


class _Rows(NamedTuple):
    """A `Found` without its distance, then each row's part of the problem, then where its search stands."""

    out: Tensor
    success: Tensor
    steps: Tensor
    weight_index: Tensor
    confidence: Tensor
    z: Tensor
    start: Tensor
    source: Tensor
    target: Tensor
    lower: Tensor | None
    upper: Tensor | None
    radius: Tensor | None
    x: Tensor
    rung: Tensor  # the present weight's index
    step: Tensor
    least_gap: Tensor
    going: Tensor


def networks_of(classifier: Sequence[Layer], discriminator: Sequence[Layer]) -> Networks:
    critic = (lambda x, _: evaluate(discriminator, x)[:, 0]) if discriminator else None
    return Networks(lambda x, _: evaluate(classifier, x), critic)


def fit_for_autograd(layers: Sequence[Layer]) -> tuple[Layer, ...]:
    """Autograd cannot save a tensor that was made in inference mode. Call this outside it."""
    return tuple(tree_map_only(Tensor, lambda part: part.clone() if part.is_inference() else part, list(layers)))


def ladder_weights(weights: Sequence[float], near: Tensor) -> Tensor:
    largest = torch.finfo(torch.float32).max
    return gpu.constant(tuple(min(weight, largest) for weight in weights), torch.float32, near)


def starting_points(problem: Problem, outputs: int) -> tuple[Tensor, Tensor]:
    """Each row's point in float32, and whether it can be searched. The host has not waited to check the targets."""
    z, goal = problem.z.float(), problem.goal
    searchable = problem.region.admits(z)
    if goal.kind == "logits":
        searchable &= ~((goal.target - 0.5).abs() > 0.5).any(1)
    elif goal.kind == "value":
        searchable &= ~goal.target.isinf().any(1)
    else:
        searchable &= (goal.target == goal.target.round().clamp(0, outputs - 1))[:, 0]
    return z if problem.region.lower is None else problem.region.boxed(z).where(searchable[:, None], z), searchable


def search(problem: Problem, classifier: Sequence[Layer], discriminator: Sequence[Layer], graphed: bool) -> Found:
    """The answer in float32, less its distance."""
    settings, region, z = problem.settings, problem.region, problem.z
    shared = problem.goal.kind, region.max_norm, region.sphere, settings, ladder_weights(settings.weights, z)
    columns = run_blocks(
        _advance,
        _first_rows(problem, classifier[-1].width),
        (classifier, discriminator, *shared),
        blocks=-(-len(settings.weights) * (settings.max_steps + 1) // STEPS),
        wanted=Found._fields[:5],
        most_graphed_rows=graphed * _MOST_GRAPHED_NUMBERS // z.shape[1],
        few_rows=_FEW_ROWS,
    )
    return Found._make([*columns, columns[-1]])


def _first_rows(problem: Problem, outputs: int) -> _Rows:
    (start, searchable), goal = starting_points(problem, outputs), problem.goal
    zeros = torch.zeros_like(searchable, dtype=torch.int64)
    return _Rows(
        out=start,
        success=torch.zeros_like(searchable),
        steps=zeros + problem.settings.max_steps,
        weight_index=zeros,
        confidence=start.new_full(zeros.shape, torch.nan),
        z=problem.z.float(),
        start=start,
        source=problem.source.float(),
        target=goal.target,
        lower=problem.region.lower,
        upper=problem.region.upper,
        radius=problem.region.radius,
        x=start,
        rung=zeros,
        step=zeros,
        least_gap=goal.target.new_full(zeros.shape, torch.inf),
        going=searchable,
    )


def _advance(
    own: _Rows,
    classifier: Sequence[Layer],
    discriminator: Sequence[Layer],
    kind: Literal["logits", "value", "class", "other"],
    max_norm: bool,
    sphere: bool,
    settings: Settings,
    weights: Tensor,
) -> None:
    """Take STEPS steps in place. A finished row steps along, and nothing of it is kept."""
    goal = Goal(kind, own.target, settings.tolerance)
    networks = networks_of(classifier, discriminator)
    problem = Problem(own.z, own.source, goal, Region(own.lower, own.upper, own.radius, max_norm, sphere), settings)
    everyone = torch.arange(len(own.z), device=own.z.device)
    for _ in range(STEPS):
        with torch.enable_grad():
            x = own.x.detach().requires_grad_()
            measure = goal.measure(networks.classifier(x, everyone))
            loss = (measure.scores * (settings.style_weight * measure.residuals).to(measure.scores.dtype)).sum()
            side = side_loss(x, everyone, problem, networks)
            gradient = torch.autograd.grad(loss if side is None else loss + side, x)[0]

        is_fresh = own.step == 0
        ends = own.going & (measure.met | (own.step == settings.max_steps))
        wanted = ends & (measure.met | (measure.gap < own.least_gap)) & own.x.isfinite().all(1)
        is_described = wanted | (own.going & is_fresh & (own.rung == 0))
        torch.where(wanted[:, None], own.x, own.out, out=own.out)
        torch.where(wanted, own.step, own.steps, out=own.steps)
        torch.where(wanted, own.rung, own.weight_index, out=own.weight_index)
        torch.where(wanted, measure.gap, own.least_gap, out=own.least_gap)
        torch.where(is_described, (1 - measure.gap).float(), own.confidence, out=own.confidence)
        own.success.logical_or_(wanted & measure.met)

        rate = weights[own.rung.clamp(max=len(weights) - 1)]
        rate = rate if settings.decay == 1 else rate * settings.decay**own.step
        moved = problem.region.project(own.x - rate[:, None] * gradient, own.z)
        torch.where(ends[:, None], own.start, moved, out=own.x)
        own.rung.add_(ends)
        own.step.add_(1).masked_fill_(ends, 0)
        own.going.logical_and_(~own.success & (own.rung < len(weights)))
