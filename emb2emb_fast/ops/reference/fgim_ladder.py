"""The papers' FGIM through autograd: gradient descent from z, with ever larger weights."""

import torch
from torch import Tensor

from emb2emb_fast.ops.reference.fgim import Found, Networks, Problem, as_leaf, side_loss, unmoved, with_distance
from emb2emb_fast.ops.reference.fgim_goal import Measure


def search(problem: Problem, networks: Networks) -> Found:
    found, rows = unmoved(problem)
    if len(rows):
        _Ladder(problem, networks, found).run(rows)
    return with_distance(found, problem)


class _Ladder:
    """Fills `found`. Finished rows leave the batch, and a gradient is taken only if some row needs it."""

    def __init__(self, problem: Problem, networks: Networks, found: Found) -> None:
        self.problem, self.networks, self.found = problem, networks, found
        self.least_gap = problem.goal.target.new_full((len(problem.z),), torch.inf)

    def run(self, rows: Tensor) -> None:
        found = self.found
        start = as_leaf(found.out[rows].to(found.confidence.dtype), found.out.dtype)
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
            self._descend(index, rows[left], start.detach()[left], gradient[left])

    def _descend(self, index: int, rows: Tensor, x: Tensor, gradient: Tensor) -> None:
        problem, settings = self.problem, self.problem.settings
        goal, rate = problem.goal.take(rows), settings.weights[index]
        for step in range(1, settings.max_steps + 1):
            x = x - rate * gradient
            if not problem.region.is_free:
                x = problem.region.take(rows).project(x, problem.z[rows].to(x.dtype))
            leaf = as_leaf(x, problem.z.dtype)
            measure = goal.measure(self.networks.classifier(leaf, rows))
            if step == settings.max_steps:
                return self._keep(measure.met | (measure.gap < self.least_gap[rows]), leaf, rows, measure, step, index)
            finished = int(measure.met.sum())
            if finished:
                self._keep(measure.met, leaf, rows, measure, step, index)
            if finished == len(rows):
                return None
            gradient = self._gradient(leaf, rows, measure)
            if finished:
                left = (~measure.met).nonzero()[:, 0]
                rows, x, gradient, goal = rows[left], x[left], gradient[left], goal.take(left)
            rate *= settings.decay
        return None

    def _gradient(self, x: Tensor, rows: Tensor, measure: Measure) -> Tensor:
        upstream, style_weight = measure.residuals.to(measure.scores.dtype), self.problem.settings.style_weight
        upstream = upstream if style_weight == 1 else style_weight * upstream
        side = side_loss(x, rows, self.problem, self.networks)
        if side is None:
            return torch.autograd.grad(measure.scores, x, upstream)[0]
        return torch.autograd.grad([measure.scores, side], x, [upstream, torch.ones_like(side)])[0]

    def _keep(self, wanted: Tensor, x: Tensor, rows: Tensor, measure: Measure, step: int, index: int) -> None:
        found, chosen = self.found, wanted.nonzero()[:, 0]
        points = x.detach()[chosen]
        if not points.sum().isfinite():
            finite = points.isfinite().all(1)
            chosen, points = chosen[finite], points[finite]
        kept, gap = rows[chosen], measure.gap[chosen]
        self.least_gap[kept] = gap
        found.out[kept] = points.to(found.out.dtype)
        found.success[kept] = measure.met[chosen]
        found.confidence[kept] = (1 - gap).to(points.dtype)
        found.steps.index_fill_(0, kept, step)
        found.weight_index.index_fill_(0, kept, index)
