"""The definition of FGIM's ladder, row by row in float64, sharing no code with the package."""

import copy
from functools import cache
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

import emb2emb_fast as ef

# A row is at a near tie if noise of this size, on z and on the tolerance, can change the definition's own answer.
NOISE, TRIES = 3e-6, 8


def network(*sizes, slope=0.0, bias=True):
    layers = []
    for below, above in pairwise(sizes):
        layers += nn.Linear(below, above, bias), nn.LeakyReLU(slope) if slope else nn.ReLU()
    return nn.Sequential(*layers[:-1])


class Definition:
    """`answer(row)` is its end point, success, steps and weight index. `project(x, z)` applies any constraints."""

    def __init__(self, classifier, z, target, source=None, **settings):
        self.classifier = copy.deepcopy(classifier).double().cpu().eval()  # row by row, a GPU would be far slower
        if settings.get("discriminator") is not None:
            settings["discriminator"] = copy.deepcopy(settings["discriminator"]).double().cpu()
        threshold = settings.pop("threshold", 0.9)
        self.tolerance, self.settings = settings.pop("tolerance", 1 - threshold), settings
        target = torch.as_tensor(target, dtype=torch.float64, device="cpu")
        self.target = (target if target.dim() == 2 else target.reshape(-1, 1)).expand(len(z), -1)
        self.z, self.source = z.double().cpu(), (z if source is None else source).double().cpu()
        self.answer = cache(lambda row: self._search(row, self.z[row], self.tolerance))

    def is_near_tie(self, row):
        generator = torch.Generator().manual_seed(row)
        for attempt in range(TRIES):
            noise = torch.randn(self.z.shape[1], generator=generator, device="cpu") * NOISE * self.z[row].abs().mean()
            tolerance = self.tolerance * (1 + 30 * NOISE * (-1) ** attempt)
            if not is_same(self._search(row, self.z[row] + noise, tolerance), self.answer(row)):
                return True
        return False

    def _search(self, row, z, tolerance):
        return _search_row(self.classifier, z, self.target[row], self.source[row], tolerance, **self.settings)


def _search_row(
    classifier, z, target, source, tolerance, weights=(1, 10, 100, 1000), max_steps=30, decay=1.0, style_weight=1.0,
    discriminator=None, adversarial_weight=0.0, extra_loss=None, output="logits", project=lambda x, z: x,
):  # fmt: skip
    aimed = ~target.isnan()

    def read(x):
        """The classifier's loss, and the gap."""
        outputs = classifier(x[None]).reshape(-1)
        if output == "softmax":
            loss = F.cross_entropy(outputs, target[0].long())
            return loss, 1 - (-loss).exp().item()
        outputs, wanted = outputs[aimed], target[aimed]
        if output == "value":
            return (outputs - wanted).square().sum() / 2, max((outputs - wanted).abs().tolist(), default=0)
        loss = F.binary_cross_entropy_with_logits(outputs, wanted, reduction="sum")
        return loss, max((outputs.sigmoid() - wanted).abs().tolist(), default=0)

    def gradient(x):
        x = x.detach().requires_grad_()
        total = style_weight * read(x)[0] + (1 - style_weight) * (1 - F.cosine_similarity(x, source, dim=0))
        if discriminator is not None:
            logits = discriminator(x)
            total = total + adversarial_weight * F.softplus(-(logits[0] if len(logits) == 1 else logits[1] - logits[0]))
        return torch.autograd.grad(total + (extra_loss(x[None], source[None])[0] if extra_loss else 0), x)[0]

    start = project(z, z)
    if read(start)[1] < tolerance:
        return start, True, 0, 0
    ends = []
    for k, weight in enumerate(weights):
        x = start
        for step in range(1, max_steps + 1):
            x = project(x - weight * decay ** (step - 1) * gradient(x), z)
            if (gap := read(x)[1]) < tolerance:
                return x, True, step, k
        ends.append((gap, k, x))
    _, k, x = min(ends, key=lambda end: end[:2])
    return x, False, max_steps, k


def is_same(got, want):
    return tuple(got[1:]) == tuple(want[1:]) and bool((got[0] - want[0]).norm() <= 2e-4 * want[0].norm())


def assert_follows(result, definition, rows=None):
    """Each row ends as the definition's does, unless that is at a near tie. `rows` says which one each stands for."""
    rows = range(len(result.z)) if rows is None else rows.tolist()
    answers = zip(result.z.cpu(), *(column.tolist() for column in result[1:4]), strict=True)
    differing = {row for row, got in zip(rows, answers, strict=True) if not is_same(got, definition.answer(row))}
    assert [row for row in differing if not definition.is_near_tie(row)] == []
    assert len(differing) <= len(set(rows)) / 4, "so many ties leave nothing tested"


def assert_searches_by_definition(classifier, z, target, source=None, **settings):
    result = ef.FGIM(classifier, **settings).search(z, target, source)
    assert_follows(result, Definition(classifier, z, target, source, **settings))
    return result
