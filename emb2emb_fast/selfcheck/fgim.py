"""FGIM on random networks, which take about as many steps as trained ones do at a high threshold."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from emb2emb_fast.latent.fgim import FGIM, PAPER_WEIGHTS
from emb2emb_fast.ops import backends
from emb2emb_fast.ops.reference.fgim import FGIMResult
from emb2emb_fast.selfcheck.problems import Case, Problem, Results, require

_SIZES = 64, 1000, 16_000
_NUDGE = 1e-5  # a row whose answer changes with so small a change of z may also change with rounding
_MOST_STRAYS = 0.02  # of the rows, and one more: a few are at a tie that the nudge did not find
_SHORT: dict[str, Any] = {"weights": (3, 40), "max_steps": 3}


class _Block(nn.Module):
    """With a Linear on each side, it has every kind of layer that the dense kernel runs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.inner = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())

    def forward(self, x: Tensor) -> Tensor:
        return torch.tanh(x + self.inner(x))


def _network(*sizes: int, activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Module:
    layers = [layer for size, next_size in pairwise(sizes) for layer in (nn.Linear(size, next_size), activation())]
    return nn.Sequential(*layers[:-1]).requires_grad_(False)


def _side_losses(*sizes: int) -> dict[str, Any]:
    return {"style_weight": 0.5, "adversarial_weight": 0.008, "discriminator": _network(*sizes)}


def _same_rows(one: FGIMResult, other: FGIMResult, z: Tensor) -> Tensor:
    is_near = (one.z - other.z).norm(dim=1) <= 0.01 * (other.z - z).norm(dim=1) + 10 * _NUDGE * z.norm(dim=1)
    return is_near & (one.success == other.success) & (one.steps == other.steps)


def _search(rows: int, head: nn.Module, **settings: Any) -> Problem:
    dim = next(head.parameters()).shape[1]
    z = torch.randn(rows, dim)
    is_softmax = settings.get("output") == "softmax"
    outputs = head(z[:1]).shape[1]
    target = torch.randint(outputs, (rows, 1)) if is_softmax else torch.randint(2, (rows, outputs)).float()
    fgim = FGIM(head, **{"weights": PAPER_WEIGHTS, **settings})
    with backends.forcing("reference"):
        expected = fgim.search(z, target)
        is_stable = _same_rows(fgim.search(z + _NUDGE * torch.randn_like(z), target), expected, z)

    def verify(results: Results) -> None:
        found = FGIMResult(*results)
        require(found.z.isfinite().all(), "a vector is not finite")
        logits = head(found.z).double()
        gap = (1 - logits.softmax(1).gather(1, target) if is_softmax else (logits.sigmoid() - target).abs()).amax(1)
        require(((1 - found.confidence - gap).abs() < 1e-3).all(), "a confidence is not the classifier's")
        require(((gap < 1 - fgim.threshold + 1e-6) | ~found.success).all(), "a success does not hold")
        strays = int((is_stable & ~_same_rows(found, expected, z)).sum())
        require(strays <= _MOST_STRAYS * rows + 1, f"{strays} rows end elsewhere")

    return Problem(f"{rows} × {dim} with {outputs} outputs", lambda: fgim.search(z, target), verify)


def _awkward_relus(kernel: str) -> Iterator[Problem]:
    yield _search(5, _network(33, 65, 1), **_SHORT)
    if kernel in ("cuda", "triton"):
        yield _search(5, _network(5, 2500, 1), **_SHORT)  # over 48 KB of shared memory


def _awkward_full_losses(kernel: str) -> Iterator[Problem]:
    yield _search(5, _network(20, 40, 30, 3), **_SHORT, **_side_losses(20, 33, 9, 1))


def _awkward_heads(kernel: str, search: dict[str, Any] = _SHORT) -> Iterator[Problem]:
    """The dense kernel is one binary, so these try each of its branches."""
    yield _search(5, _network(9, 33, 1, activation=nn.GELU), **search)
    for activation in nn.Sigmoid, nn.ELU, partial(nn.GELU, "tanh"), partial(_Block, 130):
        yield _search(37, _network(129, 130, 7, activation=activation), output="softmax", **search)
    bounds = (torch.full((20,), -2.0), torch.full((20,), 1.5))
    frozen = torch.arange(20) < 3
    for limits in {"radius": 6.0, "bounds": bounds}, {"sphere": True, "frozen": frozen}, {"norm": "inf"}:
        yield _search(70, _network(20, 40, 2, activation=nn.SiLU), **limits, **search, **_side_losses(20, 9, 1))


def _typical(rows: int, sizes: tuple[int, ...], activation: Callable[[], nn.Module], **settings: Any) -> Problem:
    return _search(rows, _network(*sizes, activation=activation), **settings)


def _typical_full_loss(rows: int) -> Problem:
    return _search(rows, _network(512, 512, 1), **_side_losses(512, 300, 300, 1))


RELU = Case(_awkward_relus, partial(_typical, sizes=(512, 512, 1), activation=nn.ReLU), _SIZES)
FULL_LOSS = Case(_awkward_full_losses, _typical_full_loss, _SIZES)
ANY_HEAD = Case(_awkward_heads, partial(_typical, sizes=(512, 512, 1), activation=nn.GELU), _SIZES)
LARGE_HEAD = Case(_awkward_heads, partial(_typical, sizes=(768, 3072, 1), activation=nn.GELU), (64, 1000, 8000))
NEAREST = Case(
    partial(_awkward_heads, search={"weights": "auto", "max_steps": 3}),
    partial(_typical, sizes=(512, 512, 1), activation=nn.GELU, weights="auto"),
    _SIZES,
)
