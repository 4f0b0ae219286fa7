"""Training's two fast paths. Each serves when any kernel is forced, and its plain form when the floor is."""

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emb2emb_fast.ops import backends
from emb2emb_fast.selfcheck.problems import Case, Problem, Results, require, require_close
from emb2emb_fast.training.steps import GraphedStep, Step

_STEPS = 4
_LEAST_COSINE = 0.99  # between a gradient in half precision and the exact one


def _steps(rows: int, dim: int = 512) -> Problem:
    """Each call trains on, with new inputs and a new rate, and must keep up with plain steps."""
    network = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, dim))
    batches = torch.randn(_STEPS, 2, rows, dim)
    device = batches.device

    def new_step(kind: type[Step]) -> Step:
        own = copy.deepcopy(network)
        return kind(lambda x, target: F.mse_loss(own(x), target), {own: 1e-3})

    def train(step: Step) -> Tensor:
        return torch.stack([step(batch.unbind(), 1 - n / _STEPS).clone() for n, batch in enumerate(batches)])

    plain = new_step(Step)
    graphed = new_step(GraphedStep)
    judge = new_step(Step)
    unjudged: list[Tensor] = []

    def run() -> Results:
        if not backends.is_on("a training step", device):
            return [train(plain)]
        unjudged.append(train(graphed))
        return unjudged[-1:]

    def verify(results: Results) -> None:
        require_close(unjudged, [train(judge) for _ in unjudged], 1e-3)
        unjudged.clear()

    return Problem(f"{rows} × {dim}", run, verify, can_be_captured=False)


def _gradients(parameters: int, rows: int = 128) -> Problem:
    """An LSTM under a softmax, of about this many parameters."""
    width = max(math.isqrt(parameters // 12) // 8 * 8, 8)
    lstm = nn.LSTM(width, width, batch_first=True)
    output = nn.Linear(width, 4 * width)
    inputs = torch.randn(rows, 12, width)
    targets = torch.randint(4 * width, (rows * 12,))
    weights = [*lstm.parameters(), *output.parameters()]
    device = inputs.device

    def run() -> Results:
        with torch.autocast(device.type, torch.bfloat16, backends.is_on("training in half precision", device)):
            loss = F.cross_entropy(output(lstm(inputs)[0]).flatten(0, 1), targets)
        return torch.autograd.grad(loss, weights)

    with backends.forcing("reference"):
        expected = run()

    def verify(results: Results) -> None:
        for got, want in zip(results, expected, strict=True):
            cosine = F.cosine_similarity(got.flatten().double(), want.flatten().double(), 0, eps=0)
            require(cosine > _LEAST_COSINE, "a gradient points another way")

    return Problem(f"an LSTM of {width} units", run, verify, can_be_captured=False)


def _awkward_steps(kernel: str) -> Iterator[Problem]:
    yield _steps(5, 17)


def _awkward_gradients(kernel: str) -> Iterator[Problem]:
    yield _gradients(7000, rows=5)


STEP = Case(_awkward_steps, _steps, (64,))
HALF_PRECISION = Case(_awkward_gradients, _gradients, (2_000_000, 40_000_000))
