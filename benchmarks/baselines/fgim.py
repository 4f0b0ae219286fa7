"""FGIM's rivals. Each returns the moved vectors and their success, for targets of 0 or 1."""

import math
from functools import cache

import torch
from torch.nn import functional as F

from baselines.graphs import graphed

WEIGHTS, STEPS = (1.0, 10.0, 100.0, 1000.0), 30
STYLE_WEIGHT, ADVERSARIAL_WEIGHT = 0.5, 0.008


def published(classifier, discriminator, z, target, threshold, authors_rule=False):
    """Eager autograd, with all the weights side by side and a host check at each step.

    As in the authors' code, the check and the loss each call the classifier.
    It stops once every row's answer is known or, by the authors' rule, once every row has some success.
    """
    weights, sign = torch.tensor(WEIGHTS)[:, None, None], 2 * target - 1
    x = z.repeat(len(WEIGHTS), 1, 1)
    found, ends = torch.zeros(x.shape[:2], dtype=torch.bool), x.clone()
    for step in range(STEPS + 1):
        margin = classifier(x)[..., 0] * sign
        new = (margin > _bound(threshold)) & ~found
        ends[new] = x.detach()[new]
        found |= new
        if step == STEPS or (found.any(0) if authors_rule else found[0]).all():
            break
        loss = F.softplus(-classifier(x.requires_grad_())[..., 0] * sign)
        if discriminator is not None:
            loss = STYLE_WEIGHT * loss + (1 - STYLE_WEIGHT) * (1 - F.cosine_similarity(x, z, dim=2))
            loss = loss + ADVERSARIAL_WEIGHT * F.softplus(-discriminator(x)[..., 0])
        x = x.detach() - weights * torch.autograd.grad(loss.sum(), x)[0]
    ends[~found] = x.detach()[~found]
    choice = torch.where(found.any(0), found.byte().argmax(0), margin.argmax(0))
    return ends[choice, torch.arange(len(z))], found.any(0)


def users_loop(classifier, z, target, threshold, weights=WEIGHTS):
    """Autograd, with one pass a step and finished rows dropped."""
    out, success = z.clone(), torch.zeros(len(z), dtype=torch.bool)
    for weight in weights:
        rows = (~success).nonzero()[:, 0]
        if not len(rows):
            break
        x = z[rows]
        for step in range(STEPS + 1):
            logits, wanted = classifier(x.requires_grad_())[:, 0], target[rows]
            done = (logits.detach().sigmoid() - wanted).abs() < 1 - threshold
            if finished := int(done.sum()):
                out[rows[done]], success[rows[done]] = x.detach()[done], True
            if finished == len(rows) or step == STEPS:
                break
            loss = F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
            x = x.detach() - weight * torch.autograd.grad(loss, x)[0]
            if finished:
                rows, x = rows[~done], x[~done]
    return out, success


def pgd(classifier, z, target, threshold, radius, norm, steps=10):
    """Projected gradient descent with steps of a quarter of the radius. A row keeps its first success."""
    sign, x = (2 * target - 1)[:, None], z
    out, success = z.clone(), torch.zeros(len(z), dtype=torch.bool)
    for step in range(steps + 1):
        margin = classifier(x := x.detach().requires_grad_()) * sign
        new = (margin[:, 0] > _bound(threshold)) & ~success
        out[new], success = x.detach()[new], success | new
        if step < steps:
            gradient = torch.autograd.grad(margin.sum(), x)[0]
            move = x.detach() - z + radius / 4 * (F.normalize(gradient) if norm == 2 else gradient.sign())
            x = z + (move.renorm(2, 0, radius) if norm == 2 else move.clamp(-radius, radius))
    return out, success


@torch.no_grad()
def derived(classifier, discriminator, z, target, threshold, compiled=False):
    """Gradients worked out by hand, one weight after another, and finished rows dropped."""
    parameters = [
        parameter.detach() for network in (classifier, discriminator) if network for parameter in network.parameters()
    ]
    look = _look if discriminator is None else _look_full
    look = _compile(look) if compiled else look
    return _ladder(
        z,
        2 * target - 1,
        threshold,
        lambda x, rows, sign: look(x, z[rows] if discriminator else None, sign, *parameters),
    )


@torch.no_grad()
def on_preactivations(classifier, gram, z, target, threshold, compiled=False):
    """As `derived`, but stepping the pre-activations through a given Gram matrix: one product a step, not two."""
    w1, b1, w2, b2 = (parameter.detach() for parameter in classifier.parameters())
    start = F.pad(torch.addmm(b1, z, w1.t()), (0, len(w1)))  # then x's coefficients on the rows of w1
    look = _compile(_look_gram) if compiled else _look_gram
    ends, success = _ladder(start, 2 * target - 1, threshold, lambda x, rows, sign: look(x, sign, gram, w2, b2))
    return torch.addmm(z, ends[:, len(w1) :], w1), success


class Graphed:
    """As `derived`, compiled, with four steps to a CUDA graph and to a host check. A graph cannot drop rows."""

    def __init__(self, classifier, discriminator, z, target, threshold):
        parameters = [
            weight.detach() for network in (classifier, discriminator) if network for weight in network.parameters()
        ]
        look, sign = _compile(_look if discriminator is None else _look_full), 2 * target - 1
        self.z, self.x, self.margin, self.weight = z, z.clone(), sign.clone(), torch.zeros(())
        self.done, self.count = torch.zeros(len(z), dtype=torch.bool), torch.zeros(())

        def steps():
            for _ in range(4):
                margin, gradient = look(self.x, z if discriminator else None, sign, *parameters)
                _compile(_masked_step)(self.x, self.done, self.count, self.weight, margin > _bound(threshold), gradient)
            self.margin.copy_(margin)

        self._steps = graphed(steps)

    def __call__(self):
        out, best = self.z.clone(), torch.full_like(self.margin, -torch.inf)
        self.done.zero_()
        for weight in WEIGHTS:
            before = self.done.clone()
            self.x.copy_(self.z), self.count.zero_(), self.weight.fill_(weight)
            for _ in range(STEPS // 4 + 1):
                self._steps()
                if finished := bool(self.done.all()):
                    break
            better = ~before & (self.done | (self.margin > best))
            out, best = self.x.where(better[:, None], out), best.maximum(self.margin)
            if finished:
                break
        return out, self.done.clone()


def _masked_step(x, done, count, weight, met, gradient):
    done |= met
    x -= (weight * (count < STEPS) * ~done)[:, None] * gradient
    count += 1


def _bound(threshold):
    return math.log(threshold / (1 - threshold))


@cache
def _compile(function):
    return torch.compile(function, dynamic=True)


def _look(x, source, sign, w1, b1, w2, b2):
    hidden = torch.addmm(b1, x, w1.t()).relu_()
    margin = torch.addmv(b2, hidden, w2[0]) * sign
    return margin, (hidden.sign_().mul_(w2) @ w1).mul_((torch.sigmoid(-margin) * -sign)[:, None])


def _look_full(x, source, sign, w1, b1, w2, b2, d1, c1, d2, c2, d3, c3):
    margin, gradient = _look(x, None, sign, w1, b1, w2, b2)
    first = torch.addmm(c1, x, d1.t()).relu_()
    second = torch.addmm(c2, first, d2.t()).relu_()
    doubt = -ADVERSARIAL_WEIGHT * torch.sigmoid(-torch.addmv(c3, second, d3[0]))
    gradient.addmm_((second.sign_().mul_(d3) @ d2).mul_(first.sign_()).mul_(doubt[:, None]), d1, beta=STYLE_WEIGHT)
    norm = x.norm(dim=1, keepdim=True)
    scale = (1 - STYLE_WEIGHT) / (norm * source.norm(dim=1, keepdim=True))
    along = (x * source).sum(1, keepdim=True) * scale / norm.square()
    return margin, gradient.addcmul_(x, along).addcmul_(source, -scale)


def _look_gram(state, sign, gram, w2, b2):
    hidden = state[:, : len(gram)].relu()
    margin = torch.addmv(b2, hidden, w2[0]) * sign
    delta = hidden.sign_().mul_(w2).mul_((torch.sigmoid(-margin) * -sign)[:, None])
    return margin, torch.cat([delta @ gram, delta], 1)


def _ladder(start, sign, threshold, look):
    bound, everyone = _bound(threshold), torch.arange(len(start))
    first_margin, first_gradient = look(start, everyone, sign)
    out, success, best = start.clone(), first_margin > bound, torch.full_like(sign, -torch.inf)
    for weight in WEIGHTS:
        rows = everyone[~success]
        x, gradient, own_sign = start[rows], first_gradient[rows], sign[rows]
        for _ in range(STEPS):
            if not len(rows):
                break
            margin, gradient = look(x.sub_(gradient, alpha=weight), rows, own_sign)
            if (done := margin > bound).any():
                finished, left = rows[done], (~done).nonzero()[:, 0]
                out[finished], success[finished] = x[done], True
                rows, x, gradient, own_sign, margin = (part[left] for part in (rows, x, gradient, own_sign, margin))
        if len(rows):
            better = margin > best[rows]
            out[rows[better]], best[rows[better]] = x[better], margin[better]
    return out, success
