"""FGIM on random networks, which take about as many steps as trained ones at a high threshold."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.latent.fgim import FGIM
from emb2emb_fast.ops import backends
from emb2emb_fast.ops.reference.fgim import FGIMResult
from emb2emb_fast.selfcheck.problems import Case, Problem, Results, require

_SIZES = 64, 1000, 16_000
_NUDGE = 1e-5
_MOST_STRAYS = 0.02  # of the rows that a nudge leaves alone: a few are on an edge that it did not find


def _network(*sizes: int) -> nn.Module:
    layers = [layer for size, next_size in pairwise(sizes) for layer in (nn.Linear(size, next_size), nn.ReLU())]
    return nn.Sequential(*layers[:-1]).requires_grad_(False)


def _same_rows(one: FGIMResult, other: FGIMResult, z: Tensor) -> Tensor:
    is_near = (one.z - other.z).norm(dim=1) <= 0.02 * (other.z - z).norm(dim=1) + 10 * _NUDGE * z.norm(dim=1)
    return is_near & (one.success == other.success) & (one.steps == other.steps)


def _search(rows: int, sizes: tuple[int, ...] = (512, 512, 1), **settings: Any) -> Problem:
    z, target = torch.randn(rows, sizes[0]), torch.randint(2, (rows, sizes[-1])).float()
    fgim = FGIM(_network(*sizes), **settings)
    with backends.forcing("reference"):
        expected = fgim.search(z, target)
        is_stable = _same_rows(fgim.search(z + _NUDGE * torch.randn_like(z), target), expected, z)

    def verify(results: Results) -> None:
        found = FGIMResult(*results)
        require(found.z.isfinite().all(), "a vector is not finite")
        gap = (fgim.classifier(found.z).sigmoid() - target).abs().amax(1)
        require(((1 - found.confidence - gap).abs() < 1e-3).all(), "a confidence is not the classifier's")
        require(((gap < 1 - fgim.threshold + 1e-5) | ~found.success).all(), "a success does not hold")
        strays = int((is_stable & ~_same_rows(found, expected, z)).sum())
        require(strays <= _MOST_STRAYS * rows, f"{strays} rows end elsewhere")

    return Problem(f"{rows} rows and layers of {sizes}", lambda: fgim.search(z, target), verify)


def _awkward(kernel: str) -> Iterator[Problem]:
    short = {"weights": (3, 40), "max_steps": 4}
    yield _search(3, (33, 65, 1), **short)
    yield _search(2, (5, 2500, 1), **short)  # over 48 KB of shared memory
    if kernel == "cuda":
        full = {"style_weight": 0.5, "adversarial_weight": 0.3, "discriminator": _network(20, 33, 9, 1)}
        yield _search(3, (20, 40, 30, 3), **short, **full)


RELU = Case(_awkward, _search, _SIZES)
