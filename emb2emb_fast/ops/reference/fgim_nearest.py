"""`weights="auto"` through autograd: the search for the nearest point that meets the goal.

Each step takes the scores as linear in x, and goes to the shortest move from z that would then meet the goal. No
constant here has a unit, so rescaling the inputs rescales the answer.
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops.reference.fgim import Found, Networks, Problem, as_leaf, side_loss, unmoved, with_distance
from emb2emb_fast.ops.reference.fgim_region import dot, length

# A step aims past the threshold by this share of the whole way, which grows with each miss.
FIRST_OVERSHOOT, OVERSHOOT_GROWTH, MOST_OVERSHOOT = 0.003, 1.5, 0.5
LEAST_GAIN = 0.01  # a row that has succeeded goes on while it can shorten its move by this share
LEAST_PROGRESS = 0.05  # a constrained row gives up when a step would close less than this share of what is missing
# A row without a success after so many steps is zigzagging along a ridge, and its steps then carry on from the last.
PATIENCE, MOMENTUM = 6, 0.8
SWEEPS, SOLVED = 32, 0.01  # the slabs are solved to this share of the overshoot
ROUNDING = 2e-6  # a score must clear its bound by this share of the terms behind it


@dataclass
class _State:
    """Of each live row. What is not marked is [n, 1]."""

    rows: Tensor  # [n]
    x: Tensor  # [n, d]
    last_step: Tensor  # [n, d]
    sizes: Tensor  # [n, A]: of the terms behind each score
    overshoot: Tensor
    trust: Tensor  # the longest step that it may take
    nearest: Tensor  # the distance of its best success
    least_gap: Tensor

    def take(self, kept: Tensor) -> "_State":
        return _State(*(getattr(self, field.name)[kept] for field in fields(self)))


class _Slab(NamedTuple):
    """One aspect's goal as the linear model sees it: low <= gradient . move <= high."""

    gradient: Tensor  # [n, d]
    low: Tensor  # [n, 1], as are the others
    high: Tensor
    pad: Tensor


def search(problem: Problem, networks: Networks) -> Found:
    found, rows = unmoved(problem)
    x = found.out[rows].to(found.confidence.dtype)
    size = length(problem.z[rows].to(x.dtype))
    state = _State(
        rows=rows,
        x=x,
        last_step=torch.zeros_like(x),
        sizes=torch.zeros_like(problem.goal.target[rows]),
        overshoot=torch.full_like(size, FIRST_OVERSHOOT),
        trust=size.where(size > 0, math.inf),
        nearest=torch.full_like(size, math.inf),
        least_gap=problem.goal.target.new_full(size.shape, math.inf),
    )
    for step in range(problem.settings.max_steps + 1):
        if not len(state.rows):
            break
        going = _Step(problem, networks, state, step).run(found)
        state = state.take(going[:, 0].nonzero()[:, 0])
    return with_distance(found, problem)


class _Step:
    """Reads the live rows' points, keeps those that are the best yet, and moves on."""

    def __init__(self, problem: Problem, networks: Networks, state: _State, number: int) -> None:
        self.problem, self.networks, self.state, self.number = problem, networks, state, number
        self.goal, self.region = problem.goal.take(state.rows), problem.region.take(state.rows)
        self.z = problem.z[state.rows].to(state.x.dtype)
        self.leaf = as_leaf(state.x, problem.z.dtype)
        self.measure = self.goal.measure(networks.classifier(self.leaf, state.rows))
        self.x, self.scores = self.leaf.detach(), self.measure.scores.detach().to(self.goal.target.dtype)
        self.low, self.high = self.goal.window()
        self.distance = self.region.norm(self.x - self.z)[:, None]
        inside = (self.scores - self._slack() > self.low) & (self.scores + self._slack() < self.high)
        self.met = (inside | self.goal.target.isnan()).all(1, keepdim=True)

    def run(self, found: Found) -> Tensor:
        """Returns which rows go on, as [n, 1]."""
        state = self.state
        self._keep(found)
        going = ~self.measure.gap.isnan()[:, None] & ~(self.met & (self.number == 0))
        if self.number == self.problem.settings.max_steps or not going.any():
            return torch.zeros_like(going)
        if self.number > 0:
            state.overshoot = state.overshoot.where(self.met, OVERSHOOT_GROWTH * state.overshoot)
            state.overshoot = state.overshoot.clamp(max=MOST_OVERSHOOT)
        slabs = self._linearize()
        # Later steps keep more of the move so far, which averages the gradients on both sides of a kink.
        base = max(1 - 2 / (self.number + 1), 0) * (self.x - self.z)
        move = self._solve(base, slabs)
        if (side := side_loss(self.leaf, state.rows, self.problem, self.networks)) is not None:
            move = self._solve(base - length(move - base) * self._lean(side, slabs), slabs)
        proposal = self.region.project(self.z + move, self.z)
        settled = self.met & (self.region.norm(proposal - self.z)[:, None] > (1 - LEAST_GAIN) * state.nearest)
        return going & ~settled & self._advance(proposal, slabs)

    def _slack(self) -> Tensor:
        return ROUNDING * (self.scores.abs() + (self.goal.kind != "value") + self.state.sizes)

    def _shortfall(self, scores: Tensor) -> Tensor:
        return torch.maximum(self.low - scores, scores - self.high).clamp(min=0)

    def _keep(self, found: Found) -> None:
        state, gap = self.state, self.measure.gap[:, None]
        better = torch.where(self.met, self.distance < state.nearest, state.nearest.isinf() & (gap < state.least_gap))
        better &= self.distance.isfinite()
        state.nearest = self.distance.where(better & self.met, state.nearest)
        state.least_gap = gap.where(better, state.least_gap)
        chosen = better[:, 0].nonzero()[:, 0]
        kept, met = state.rows[chosen], self.met[chosen, 0]
        found.out[kept] = self.x[chosen].to(found.out.dtype)
        found.success[kept] = met
        found.steps[kept] = torch.where(met, self.number, self.problem.settings.max_steps)
        found.confidence[kept] = (1 - gap[chosen, 0]).to(self.x.dtype)

    def _linearize(self) -> list[_Slab]:
        gradients = [
            torch.autograd.grad(score.sum(), self.leaf, retain_graph=True)[0] for score in self.measure.scores.unbind(1)
        ]
        self.state.sizes = torch.cat([length(self.x * gradient, 1) for gradient in gradients], 1)
        gradients = [self.region.restrict(gradient, self.x) for gradient in gradients]
        slopes = torch.cat([length(gradient, 1 if self.region.max_norm else 2) for gradient in gradients], 1)
        at_z = self.scores - torch.cat([dot(gradient, self.x - self.z) for gradient in gradients], 1)
        way = slopes * self.distance + self._shortfall(self.scores)
        pad = torch.minimum(self.state.overshoot * way + 2 * self._slack(), (self.high - self.low) / 2)
        columns = (part.split(1, 1) for part in (self.low + pad - at_z, self.high - pad - at_z, pad))
        return [_Slab(*parts) for parts in zip(gradients, *columns, strict=True)]

    def _solve(self, move: Tensor, slabs: list[_Slab]) -> Tensor:
        """The move nearest to the given one that lies in every slab and in the box, by Hildreth's method."""
        lower, upper = self.region.lower, self.region.upper
        room = None if lower is None or upper is None else (lower - self.z, upper - self.z)
        multipliers = [torch.zeros_like(slab.pad) for slab in slabs]
        unsolved = torch.ones_like(self.met)
        for _ in range(1 if len(slabs) == 1 and room is None else SWEEPS):
            corrected = torch.zeros_like(unsolved)
            for slab, multiplier in zip(slabs, multipliers, strict=True):
                ascent = slab.gradient.sign() if self.region.max_norm else slab.gradient
                value = dot(slab.gradient, move if room is None else move.clamp(*room))
                rise = slab.gradient * ascent
                if room is not None:  # a coordinate at the wall cannot help
                    upward = (value < slab.low) | ((value <= slab.high) & (multiplier < 0))
                    rise = rise * torch.where((slab.gradient > 0) == upward, move < room[1], move > room[0])
                slope = rise.sum(1, keepdim=True)
                change = (value - multiplier * slope).clamp(slab.low, slab.high) - value
                amount = (change / slope).where(unsolved & (slope > 0), 0)
                move = move + amount.to(move.dtype) * ascent
                multiplier += amount
                corrected |= (amount * slope).abs() > SOLVED * slab.pad
            unsolved = corrected
            if not unsolved.any():
                break
        return move if room is None else move.clamp(*room)

    def _lean(self, side: Tensor, slabs: list[_Slab]) -> Tensor:
        """The side losses' gradient, in the proportion in which the ladder would mix it with the classifier's."""
        gradient = self.region.restrict(torch.autograd.grad(side, self.leaf)[0], self.x)
        slopes = torch.cat([length(slab.gradient) for slab in slabs], 1).masked_fill(self.goal.target.isnan(), 0)
        steepest = length(gradient).maximum(self.problem.settings.style_weight * slopes.amax(1, keepdim=True))
        return (gradient / steepest).where(steepest > 0, 0)

    def _advance(self, proposal: Tensor, slabs: list[_Slab]) -> Tensor:
        """Goes toward the proposal, as far as the linear model is trusted. Returns which rows got anywhere."""
        state, way = self.state, proposal - self.x
        size, last_size = length(way), length(state.last_step)
        turned = dot(way, state.last_step) < 0
        lost = state.nearest.isinf() & (self.number >= PATIENCE)
        state.trust = torch.where(
            turned, last_size * torch.where(lost, MOMENTUM, 0.5), state.trust.maximum(2 * last_size)
        )
        share = (state.trust / size).clamp(max=1)
        state.last_step = share * way + MOMENTUM * (lost & (share < 1)) * state.last_step
        state.x = proposal.where(share == 1, self.region.project(self.x + state.last_step, self.z))
        moving = (size > 0) & size.isfinite()
        if not self.region.is_bounded:
            return moving
        predicted = self.scores + torch.cat([dot(slab.gradient, way) for slab in slabs], 1)
        left, missing = (self._shortfall(scores).sum(1, keepdim=True) for scores in (predicted, self.scores))
        return moving & (self.met | (left <= (1 - LEAST_PROGRESS) * missing))
