"""FGIM's problem and its answer, as every back end takes and gives them. docs/fgim.md defines the search."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from emb2emb_fast.ops.reference.cosine_loss import cosine_loss
from emb2emb_fast.ops.reference.fgim_goal import Goal
from emb2emb_fast.ops.reference.fgim_region import Region

# From points [n, d], and the numbers [n] of their rows in the batch.
RowFunction = Callable[[Tensor, Tensor], Tensor]


class Settings(NamedTuple):
    weights: tuple[float, ...]  # none, for the search for the nearest point
    max_steps: int
    decay: float
    tolerance: float
    style_weight: float
    adversarial_weight: float


class Problem(NamedTuple):
    z: Tensor  # [B, d]
    source: Tensor  # [B, d]
    goal: Goal
    region: Region
    settings: Settings

    def take(self, rows: Tensor) -> "Problem":
        return Problem(self.z[rows], self.source[rows], self.goal.take(rows), self.region.take(rows), self.settings)


class Networks(NamedTuple):
    classifier: RowFunction  # gives outputs [n, A]
    discriminator: RowFunction | None = None  # gives logits [n]
    extra_loss: Callable[[Tensor, Tensor], Tensor] | None = None  # from points and their sources to [n]


class Found(NamedTuple):
    out: Tensor  # [B, d]; the others are [B]
    success: Tensor
    steps: Tensor
    weight_index: Tensor
    confidence: Tensor
    distance: Tensor


class _Columns(NamedTuple):
    z: Tensor
    success: Tensor
    steps: Tensor
    weight_index: Tensor
    confidence: Tensor


class FGIMResult(_Columns):
    """What `FGIM.search` found. It unpacks into the first five of these.

    Attributes:
        z: Where each row ended, in the input's shape.
        success: [B], whether that meets the target.
        steps: [B], the steps that it took.
        weight_index: [B], the number of the weight that took them.
        confidence: [B], 1 less the largest distance between an output and its target.
        distance: [B], the length of the move in FGIM's `norm`. A result that was rebuilt from the five has none.
    """

    distance: Tensor | None = None


def new_found(z: Tensor) -> Found:
    """Room for a kernel's answer, in float32."""
    dtypes = torch.bool, torch.int64, torch.int64, torch.float32, torch.float32
    return Found(
        z.new_empty(z.shape, dtype=torch.float32), *[z.new_empty(z.shape[:1], dtype=dtype) for dtype in dtypes]
    )


def unmoved(problem: Problem) -> tuple[Found, Tensor]:
    """The answer before any search, less its distance, and the numbers of the rows that can be searched."""
    z, region = problem.z, problem.region
    wide = z.to(torch.promote_types(z.dtype, torch.float32))
    admitted = region.admits(wide)
    out = z.clone() if region.lower is None else region.boxed(wide).to(z.dtype).where(admitted[:, None], z)
    steps = torch.full_like(admitted, problem.settings.max_steps, dtype=torch.int64)
    confidence = wide.new_full((len(z),), torch.nan)
    found = Found(out, torch.zeros_like(admitted), steps, torch.zeros_like(steps), confidence, confidence)
    return found, admitted.nonzero()[:, 0]


def with_distance(found: Found, problem: Problem) -> Found:
    move = found.out.to(found.confidence.dtype) - problem.z
    return found._replace(distance=problem.region.norm(move).nan_to_num(0, torch.inf))


def as_leaf(x: Tensor, dtype: torch.dtype) -> Tensor:
    """x as the caller would receive it in `dtype`, ready for a gradient."""
    return (x if x.dtype == dtype else x.to(dtype).to(x.dtype)).detach().requires_grad_()


def side_loss(x: Tensor, rows: Tensor, problem: Problem, networks: Networks) -> Tensor | None:
    """The sum of every term but the classifier's, if there is one."""
    settings, terms = problem.settings, []
    if settings.style_weight != 1:
        terms.append((1 - settings.style_weight) * cosine_loss(x, problem.source[rows].to(x.dtype)))
    if networks.discriminator is not None:
        terms.append(settings.adversarial_weight * F.softplus(-networks.discriminator(x, rows)))
    if networks.extra_loss is not None:
        terms.append(networks.extra_loss(x, problem.source[rows].to(x.dtype)))
    terms = [term.sum() for term in terms if term.requires_grad]
    return sum(terms[1:], terms[0]) if terms else None
