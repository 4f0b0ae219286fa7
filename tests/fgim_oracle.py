"""FGIM's definition, row by row in float64, sharing no code with the package."""

import copy
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

import emb2emb_fast as ef


def network(*sizes, slope=0.0, bias=True):
    layers = []
    for below, above in pairwise(sizes):
        layers += nn.Linear(below, above, bias), nn.LeakyReLU(slope) if slope else nn.ReLU()
    return nn.Sequential(*layers[:-1])


def by_definition(classifier, z, target, source=None, **settings):
    """Lists of each row's end point, success, steps and weight index."""
    classifier = copy.deepcopy(classifier).double().eval()
    if settings.get("discriminator") is not None:
        settings["discriminator"] = copy.deepcopy(settings["discriminator"]).double()
    target = torch.as_tensor(target, dtype=torch.float64)
    target = (target if target.dim() == 2 else target.reshape(-1, 1)).expand(len(z), -1)
    rows = zip(z.double(), target, (z if source is None else source).double(), strict=True)
    return [list(column) for column in zip(*(_search_row(classifier, *row, **settings) for row in rows), strict=True)]


def _search_row(
    classifier, z, target, source, threshold=0.9, weights=(1, 10, 100, 1000), max_steps=30, decay=1.0,
    style_weight=1.0, discriminator=None, adversarial_weight=0.0, tolerance=None, extra_loss=None,
):  # fmt: skip
    tolerance, aimed = tolerance or 1 - threshold, ~target.isnan()

    def loss(x):
        total = style_weight * F.binary_cross_entropy_with_logits(classifier(x)[aimed], target[aimed], reduction="sum")
        total = total + (1 - style_weight) * (1 - F.cosine_similarity(x, source, dim=0))
        if discriminator is not None:
            logits = discriminator(x)
            total = total + adversarial_weight * F.softplus(-(logits[0] if len(logits) == 1 else logits[1] - logits[0]))
        return total + (extra_loss(x[None], source[None])[0] if extra_loss else 0)

    def gap(x):
        return max((classifier(x).sigmoid() - target)[aimed].abs().tolist(), default=0)

    if gap(z) < tolerance:
        return z, True, 0, 0
    ends = []
    for k, weight in enumerate(weights):
        x = z.clone()
        for step in range(1, max_steps + 1):
            x = (x - weight * decay ** (step - 1) * torch.autograd.grad(loss(x.requires_grad_()), x)[0]).detach()
            if gap(x) < tolerance:
                return x, True, step, k
        ends.append((gap(x), k, x))
    _, k, x = min(ends, key=lambda end: end[:2])
    return x, False, max_steps, k


def assert_follows(result, expected, share=1.0):
    """At least `share` of the rows take the same path and end at the same place."""
    ends, *path = expected
    same = torch.stack([got == torch.tensor(want) for got, want in zip(result[1:4], path, strict=True)]).all(0)
    close = (result.z - torch.stack(ends)).norm(dim=1) <= 1e-3 * torch.stack(ends).norm(dim=1)
    assert (same & close).float().mean() >= share


def assert_searches_by_definition(classifier, z, target, source=None, share=1.0, **settings):
    result = ef.FGIM(classifier, **settings).search(z, target, source)
    assert_follows(result, by_definition(classifier, z, target, source, **settings), share)
    return result
