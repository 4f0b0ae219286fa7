"""What the self-check asks of each operation."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Results = Sequence[Tensor]


class WrongResult(Exception):
    """A kernel ran, and its answer is not the reference's."""


class Problem(NamedTuple):
    name: str
    run: Callable[[], Results]  # on the back end in force
    verify: Callable[[Results], None]  # raises WrongResult
    can_be_captured: bool = True


class Case(NamedTuple):
    awkward: Callable[[str], Iterable[Problem]]  # for a kernel: odd sizes, and each variant that it has
    typical: Callable[[int], Problem]  # for a size: one to verify, and then to time
    sizes: tuple[int, ...]


def require(condition: bool | Tensor, fault: str) -> None:
    if not condition:
        raise WrongResult(fault)


def require_close(results: Results, expected: Results, tolerance: float) -> None:
    """Every number lies within `tolerance` times the largest of its tensor. NaN never does."""
    for number, (got, want) in enumerate(zip(results, expected, strict=True)):
        require(got.shape == want.shape, f"result {number} has the shape {list(got.shape)}")
        error = float((got.to(want.dtype) - want).abs().max() / want.abs().max().clamp(min=torch.finfo().tiny))
        require(error <= tolerance, f"result {number} is off by {error:.2g} of its size")
