"""The papers' FGIM through autograd: gradient descent from z, with ever larger weights."""

from typing import NamedTuple

import torch
from torch import Tensor

from emb2emb_fast.ops.reference.fgim import Found, Networks, Problem, as_leaf, side_loss, unmoved, with_distance
from emb2emb_fast.ops.reference.fgim_goal import Measure
from emb2emb_fast.ops.reference.fgim_region import finite_rows


def search(problem: Problem, networks: Networks) -> Found:
    found, rows = unmoved(problem)
    if len(rows):
        _Ladder(problem, networks, found).run(rows)
    return with_distance(found, problem)


class _Ends(NamedTuple):
    """Where some rows stopped."""

    rows: Tensor
    x: Tensor
    gap: Tensor
    met: Tensor
    steps: Tensor


class _Ladder:
    """Fills `found`. Finished rows leave the batch, and a gradient is taken only if some row needs it."""

    def __init__(self, problem: Problem, networks: Networks, found: Found) -> None:
        self.problem, self.networks, self.found = problem, networks, found
        self.least_gap = problem.goal.target.new_full((len(problem.z),), torch.inf)

    def run(self, rows: Tensor) -> None:
        found = self.found
        start = as_leaf(found.out.index_select(0, rows).to(found.confidence.dtype), found.out.dtype)
        measure = self.problem.goal.take(rows).measure(self.networks.classifier(start, rows))
        found.success[rows] = measure.met
        found.confidence[rows] = (1 - measure.gap).to(start.dtype)
        found.steps.masked_fill_(found.success, 0)
        if measure.met.all():
            return
        gradient = self._gradient(start, rows, measure)  # it is the same for every weight
        for index in range(len(self.problem.settings.weights)):
            left = (~found.success[rows]).nonzero()[:, 0]
            if not len(left):
                return
            self._descend(index, *(part.index_select(0, left) for part in (rows, start.detach(), gradient)))

    def _descend(self, index: int, rows: Tensor, x: Tensor, gradient: Tensor) -> None:
        problem, settings = self.problem, self.problem.settings
        goal, rate, is_free = problem.goal.take(rows), settings.weights[index], problem.region.is_free
        ends: list[_Ends] = []
        for step in range(1, settings.max_steps + 1):
            x = x - rate * gradient
            if not is_free:
                x = problem.region.take(rows).project(x, problem.z[rows].to(x.dtype))
            leaf = as_leaf(x, problem.z.dtype)
            measure = goal.measure(self.networks.classifier(leaf, rows))
            finished = int(measure.met.count_nonzero())
            if finished == rows.shape[0] or step == settings.max_steps:
                ends.append(_Ends(rows, leaf.detach(), measure.gap, measure.met, torch.full_like(rows, step)))
                break
            gradient = self._gradient(leaf, rows, measure)
            if finished:
                done, left = measure.met.nonzero()[:, 0], (~measure.met).nonzero()[:, 0]
                columns = (part.index_select(0, done) for part in (rows, leaf.detach(), measure.gap, measure.met))
                ends.append(_Ends._make((*columns, torch.full_like(done, step))))
                rows, x, gradient = (part.index_select(0, left) for part in (rows, x, gradient))
                goal = goal.take(left)
            rate *= settings.decay
        self._keep(ends[0] if len(ends) == 1 else _Ends._make(map(torch.cat, zip(*ends, strict=True))), index)

    def _gradient(self, x: Tensor, rows: Tensor, measure: Measure) -> Tensor:
        upstream, style_weight = measure.residuals.to(measure.scores.dtype), self.problem.settings.style_weight
        upstream = upstream if style_weight == 1 else style_weight * upstream
        side = side_loss(x, rows, self.problem, self.networks)
        if side is None:
            return torch.autograd.grad(measure.scores, x, upstream)[0]
        return torch.autograd.grad([measure.scores, side], x, [upstream, torch.ones_like(side)])[0]

    def _keep(self, ends: _Ends, index: int) -> None:
        better = (ends.met | (ends.gap < self.least_gap[ends.rows])) & finite_rows(ends.x)
        if not better.all():
            ends = _Ends._make(part[better] for part in ends)
        found, rows = self.found, ends.rows
        self.least_gap.index_copy_(0, rows, ends.gap)
        found.out.index_copy_(0, rows, ends.x.to(found.out.dtype))
        found.success.index_copy_(0, rows, ends.met)
        found.steps.index_copy_(0, rows, ends.steps)
        found.weight_index.index_fill_(0, rows, index)
        found.confidence.index_copy_(0, rows, (1 - ends.gap).to(ends.x.dtype))
